include_HEADERS = %D%/include/provgate.h
pkginclude_HEADERS = $(wildcard $(srcdir)/%D%/include/provgate/*.h)
dist_policy_DATA = policies/default.yaml policies/production.yaml policies/ci.yaml

AM_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"' \
	-DPLUGINS_FROM_LIBRARY='"$(PLUGINS_FROM_LIBRARY)"' \
	-DPOLICIES_FROM_LIBRARY='"$(POLICIES_FROM_LIBRARY)"'
PLUGINS_FROM_LIBRARY := $(call relative,$(libdir),$(plugindir))
POLICIES_FROM_LIBRARY := $(call relative,$(libdir),$(policydir))

libprovgate_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-Bsymbolic-functions
libprovgate_la_LIBADD = $(BASE_LIBS) $(CORE_LIBS) -lm
libprovgate_la_SOURCES += \
	%D%/base/error.c \
	%D%/base/io.c \
	%D%/base/parallel.c \
	%D%/base/paths.c \
	%D%/base/text.c \
	%D%/gate/check.c \
	%D%/gate/claims.c \
	%D%/gate/gate.h \
	%D%/gate/own-checks.c \
	%D%/gate/request.c \
	%D%/gate/result.c \
	%D%/gate/run.c \
	%D%/gate/verify.c \
	%D%/host/config-read.c \
	%D%/host/config.c \
	%D%/host/context.c \
	%D%/host/host.h \
	%D%/host/operation.c \
	%D%/host/operations.c \
	%D%/host/plugin.c \
	%D%/host/storage.c \
	%D%/host/verifiers.c \
	%D%/internal.h \
	%D%/policy/assert.c \
	%D%/policy/load.c \
	%D%/policy/operations.c \
	%D%/policy/options.c \
	%D%/policy/policy.h \
	%D%/policy/rules.c \
	%D%/report/junit.c \
	%D%/report/markdown.c \
	%D%/report/report.c \
	%D%/report/report.h \
	%D%/report/sarif.c \
	%D%/report/text.c \
	%D%/slot/activate.c \
	%D%/slot/audit.c \
	%D%/slot/change.c \
	%D%/slot/checkout.c \
	%D%/slot/event.c \
	%D%/slot/gc.c \
	%D%/slot/local.c \
	%D%/slot/log.c \
	%D%/slot/override.c \
	%D%/slot/runtime.c \
	%D%/slot/show.c \
	%D%/slot/slot.c \
	%D%/slot/slot.h \
	%D%/slot/switch.c \
	%D%/slot/sync.c \
	%D%/slot/trial.c \
	%D%/store/add-objects.c \
	%D%/store/add.c \
	%D%/store/names.c \
	%D%/store/operations.c \
	%D%/store/read.c \
	%D%/store/store.c \
	%D%/store/store.h \
	%D%/target/blob-copy.c \
	%D%/target/blob-hash.c \
	%D%/target/blob.c \
	%D%/target/blob.h \
	%D%/target/expansion.c \
	%D%/target/expansion.h \
	%D%/target/file.c \
	%D%/target/live.c \
	%D%/target/path.c \
	%D%/target/stored.c \
	%D%/target/target.c \
	%D%/target/target.h \
	%D%/target/tree-read.c \
	%D%/target/tree.c

bin_PROGRAMS += provgate
provgate_SOURCES = %D%/cli/arguments.c %D%/cli/cli.h %D%/cli/complete.c %D%/cli/help.c \
	%D%/cli/main.c %D%/cli/progress.c %D%/cli/words.c
provgate_LDFLAGS = $(PROGRAM_LINK_FLAGS)
provgate_LDADD = $(PLUGIN_LIBS)

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = %D%/cli/completion/provgate

check_PROGRAMS += tests/unit/test-slot
tests_unit_test_slot_SOURCES = tests/unit/test-slot.c
tests_unit_test_slot_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_slot_LDADD = $(UNIT_LIBS)
