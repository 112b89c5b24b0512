plugin_LTLIBRARIES += commands-storage.la
commands_storage_la_SOURCES = %D%/conformance.h %D%/cases.c %D%/check.c %D%/probes.c
commands_storage_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_storage_la_LIBADD = $(PLUGIN_LIBS)
