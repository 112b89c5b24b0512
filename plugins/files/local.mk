plugin_LTLIBRARIES += verifier-files.la commands-pin.la commands-fingerprint.la

verifier_files_la_SOURCES = %D%/contents.c %D%/coverage.c %D%/files.h %D%/lock.c %D%/plugin.c \
	%D%/source.c
verifier_files_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_files_la_LIBADD = libprovgate-formats.la $(PLUGIN_LIBS)

commands_pin_la_SOURCES = %D%/excludes.c %D%/pin.c %D%/repin.c
commands_pin_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_pin_la_LIBADD = libprovgate-formats.la $(PLUGIN_LIBS)

commands_fingerprint_la_SOURCES = %D%/excludes.c %D%/fingerprint.c
commands_fingerprint_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_fingerprint_la_LIBADD = $(PLUGIN_LIBS)
