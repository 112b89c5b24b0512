libprovgate_la_SOURCES += %D%/cache.c %D%/canonical.c %D%/engine.c %D%/engine.h %D%/feed.c \
	%D%/feed.h %D%/hash.c %D%/hints.c %D%/hints.h %D%/lanes.c %D%/local.c %D%/readers.c %D%/readers.h \
	%D%/sha256.c %D%/sha256.h %D%/stream.c %D%/task.c %D%/task.h
# The SIGBUS handler of base/view.c must outlive a dlclose().
libprovgate_la_LDFLAGS += -Wl,-z,nodelete

check_PROGRAMS += tests/unit/test-fold
tests_unit_test_fold_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_fold_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test-snapshot
tests_unit_test_snapshot_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_snapshot_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test-digest
tests_unit_test_digest_SOURCES = tests/unit/test-digest.c
tests_unit_test_digest_CPPFLAGS = $(AM_CPPFLAGS) $(GCRYPT_CFLAGS)
tests_unit_test_digest_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_digest_LDADD = $(UNIT_LIBS) $(GCRYPT_LIBS)

# The library does not export the engine, so this links its objects. Those look for
# plugins beside the file that they are in.
check_PROGRAMS += tests/unit/test-engine
tests_unit_test_engine_SOURCES = tests/unit/test-engine.c
tests_unit_test_engine_CPPFLAGS = $(AM_CPPFLAGS) $(GCRYPT_CFLAGS)
tests_unit_test_engine_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_engine_LDADD = $(libprovgate_la_OBJECTS) $(libprovgate_la_LIBADD) \
	$(CMOCKA_LIBS) $(GCRYPT_LIBS)
EXTRA_tests_unit_test_engine_DEPENDENCIES = $(libprovgate_la_OBJECTS) tests/unit/provgate
tests/unit/provgate: tests/unit/$(am__dirstamp)
	@ln -sfn ../../stage/lib/provgate $@
MOSTLYCLEANFILES = tests/unit/provgate
