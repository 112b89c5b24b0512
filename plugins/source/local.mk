plugin_LTLIBRARIES += verifier-source.la
verifier_source_la_SOURCES = %D%/verifier.c
verifier_source_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_source_la_LIBADD = libprovgate-formats.la $(PLUGIN_LIBS)
