plugin_LTLIBRARIES += commands-attest.la
commands_attest_la_SOURCES = %D%/attest.c
commands_attest_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_attest_la_LIBADD = $(PLUGIN_LIBS)
