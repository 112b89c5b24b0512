plugin_LTLIBRARIES += commands-release.la
commands_release_la_SOURCES = %D%/commands.c %D%/release.c %D%/release.h
commands_release_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_release_la_LIBADD = $(PLUGIN_LIBS)
