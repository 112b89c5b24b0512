plugin_LTLIBRARIES += commands-runtime.la
commands_runtime_la_SOURCES = %D%/plugin.c %D%/runtime.c %D%/runtime.h \
	%D%/command.c %D%/kiln.c %D%/vllm.c
commands_runtime_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_runtime_la_LIBADD = libprovgate-formats.la libhttpclient.la $(PLUGIN_LIBS) -lm

EXTRA_DIST += docs/runtimes.md
