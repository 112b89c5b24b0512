noinst_LTLIBRARIES += libadapter.la
libadapter_la_SOURCES = \
	%D%/format/canary.c \
	%D%/format/manifest.c \
	%D%/format/openenv.c \
	%D%/format/records.h \
	%D%/format/targets.c

# The adapter directory, which also holds Kiln's exports, datasets and teacher registry.
noinst_LTLIBRARIES += libadapter-directory.la
libadapter_directory_la_SOURCES = \
	%D%/directory/directory.c \
	%D%/directory/directory.h \
	%D%/directory/install.c \
	%D%/directory/record.c \
	%D%/directory/record.h \
	%D%/directory/settings.c \
	%D%/directory/settings.h \
	%D%/directory/transfer.c \
	%D%/directory/transfer.h

plugin_LTLIBRARIES += verifier-adapter.la
verifier_adapter_la_SOURCES = \
	%D%/verify/base-model.c \
	%D%/verify/canary.c \
	%D%/verify/diffusion.c \
	%D%/verify/embedded.c \
	%D%/verify/evidence.c \
	%D%/verify/evidence.h \
	%D%/verify/fit.c \
	%D%/verify/kiln.c \
	%D%/verify/layouts.h \
	%D%/verify/manifest.c \
	%D%/verify/mlx.c \
	%D%/verify/module-shape.c \
	%D%/verify/modules.c \
	%D%/verify/modules.h \
	%D%/verify/pair-shape.c \
	%D%/verify/peft.c \
	%D%/verify/plugin.c \
	%D%/verify/receipt.c \
	%D%/verify/renaming.c \
	%D%/verify/structure.c \
	%D%/verify/target-modules.c
verifier_adapter_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_adapter_la_LIBADD = libadapter.la libprovgate-formats.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-adapter.la
commands_adapter_la_SOURCES = \
	%D%/commands/bind.c \
	%D%/commands/commands.c \
	%D%/commands/commands.h \
	%D%/commands/inspect.c \
	%D%/commands/installed.c \
	%D%/commands/lifecycle.c \
	%D%/commands/list.c \
	%D%/commands/print.c \
	%D%/commands/routes.c \
	%D%/commands/shown-files.c \
	%D%/commands/transfer.c \
	%D%/merge/arithmetic.c \
	%D%/merge/arithmetic.h \
	%D%/merge/fit.c \
	%D%/merge/layout.c \
	%D%/merge/merge.c \
	%D%/merge/merge.h \
	%D%/merge/sources.c \
	%D%/merge/write.c
commands_adapter_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_adapter_la_LIBADD = libadapter.la libadapter-directory.la libprovgate-formats.la \
	$(PLUGIN_LIBS) -lm
