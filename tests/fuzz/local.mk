FUZZ_TARGETS = %D%/fuzz.h %D%/json.c %D%/targets.c
FUZZ_TARGETS += %D%/config.c %D%/form.c
FUZZ_LIBS = libbundle-commands.la $(PLUGIN_LIBS) -lz
FUZZ_LIBS += libhttp-form.la
FUZZ_TARGETS += %D%/remote.c
FUZZ_LIBS += libociunpack.la libhfreference.la libawsprofile.la

check_PROGRAMS += %D%/replay
%C%_replay_SOURCES = $(FUZZ_TARGETS) %D%/replay.c
%C%_replay_LDFLAGS = $(UNIT_LINK_FLAGS)
%C%_replay_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS = %D%/fuzzer
%C%_fuzzer_SOURCES = $(FUZZ_TARGETS)
%C%_fuzzer_LDFLAGS = $(UNIT_LINK_FLAGS) -fsanitize=fuzzer
%C%_fuzzer_LDADD = $(FUZZ_LIBS)

FUZZ_BUILD = $(abs_srcdir)/build-fuzz
FUZZ_CFLAGS = -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_SECONDS = 600

# make fuzz FUZZ='json lock' FUZZ_SECONDS=60
# Clang leaves the sanitizers' symbols to the program, so plugins link without -z defs.
fuzz:
	$(MKDIR_P) '$(FUZZ_BUILD)' && cd '$(FUZZ_BUILD)' && { test -f Makefile || \
		'$(abs_srcdir)/configure' --quiet CC=clang CFLAGS='$(FUZZ_CFLAGS)'; }
	$(MAKE) -C '$(FUZZ_BUILD)' PLUGIN_LINK_FLAGS='-module -avoid-version' all %D%/fuzzer
	$(TEST_ENVIRONMENT) PROVGATE_BUILD='$(FUZZ_BUILD)' \
		PYTHONPATH='$(abs_srcdir)/tests:$(abs_srcdir)/tests/e2e' \
		$(PYTHON) -m fuzz $(FUZZ_SECONDS) $(FUZZ)

.PHONY: fuzz
