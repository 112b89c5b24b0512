noinst_LTLIBRARIES += libadapter.la
libadapter_la_SOURCES = %D%/records.h %D%/canary.c %D%/manifest.c %D%/openenv.c

plugin_LTLIBRARIES += verifier-adapter.la
verifier_adapter_la_SOURCES = \
	%D%/evidence.c %D%/evidence.h \
	%D%/modules.c %D%/modules.h \
	%D%/verifier.c \
	%D%/verify-base-model.c \
	%D%/verify-canary.c \
	%D%/verify-embedded.c \
	%D%/verify-manifest.c \
	%D%/verify-receipt.c \
	%D%/verify-structure.c
verifier_adapter_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_adapter_la_LIBADD = libadapter.la libcommon.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-adapter.la
commands_adapter_la_SOURCES = \
	%D%/commands.c %D%/commands.h \
	%D%/inspect.c \
	%D%/installed.c \
	%D%/lifecycle.c \
	%D%/list.c \
	%D%/merge.c %D%/merge.h %D%/merge-fit.c %D%/merge-math.c %D%/merge-math.h \
	%D%/merge-layout.c %D%/merge-sources.c %D%/merge-write.c \
	%D%/print.c \
	%D%/routes.c \
	%D%/shown-files.c \
	%D%/transfer.c
commands_adapter_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_adapter_la_LIBADD = libadapter.la libcommon.la $(PLUGIN_LIBS) -lm
