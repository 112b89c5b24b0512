noinst_LTLIBRARIES += libtarreader.la
libtarreader_la_SOURCES = %D%/catalog.c %D%/catalog.h %D%/entry.h %D%/gunzip.c %D%/gunzip.h \
	%D%/reader.c %D%/reader.h
libtarreader_la_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
libtarreader_la_LIBADD = $(ARCHIVE_LIBS)

plugin_LTLIBRARIES += storage-tar.la
storage_tar_la_SOURCES = %D%/backend.c %D%/source.c %D%/source.h
storage_tar_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_tar_la_LIBADD = libtarreader.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-archive.la
commands_archive_la_SOURCES = %D%/commands.c %D%/create.c %D%/decompress.c %D%/extract.c \
	%D%/gzip.c %D%/gzip.h %D%/operations.h %D%/digests.c %D%/source.c %D%/source.h
commands_archive_la_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
commands_archive_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_archive_la_LIBADD = libtarreader.la $(PLUGIN_LIBS)

check_PROGRAMS += tests/unit/test-archive
tests_unit_test_archive_SOURCES = tests/unit/test-archive.c
tests_unit_test_archive_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
tests_unit_test_archive_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_archive_LDADD = $(UNIT_LIBS) $(ARCHIVE_LIBS)
