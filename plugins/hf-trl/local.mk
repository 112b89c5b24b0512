noinst_LTLIBRARIES += libhandoff.la
libhandoff_la_SOURCES = \
	%D%/format/batches.c \
	%D%/format/batches.h \
	%D%/format/corpus-grpo.c \
	%D%/format/corpus-sft.c \
	%D%/format/corpus.h \
	%D%/format/documents.c \
	%D%/format/documents.h \
	%D%/format/handoff-corpus.c \
	%D%/format/handoff-peft.c \
	%D%/format/handoff.c \
	%D%/format/handoff.h \
	%D%/format/lines.c \
	%D%/format/lines.h \
	%D%/format/rollout-shortcuts.c \
	%D%/format/rollout.c \
	%D%/format/rollout.h \
	%D%/format/row-grpo.c \
	%D%/format/row-sft.c \
	%D%/format/rows.h \
	%D%/format/shapes.c \
	%D%/format/shapes.h \
	%D%/format/row-print.c \
	%D%/format/row-parser.c \
	%D%/format/row-parser.h

plugin_LTLIBRARIES += verifier-hf-trl.la
verifier_hf_trl_la_SOURCES = %D%/verify/plugin.c
verifier_hf_trl_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_hf_trl_la_LIBADD = libhandoff.la libprovgate-formats.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-export.la
commands_export_la_SOURCES = \
	%D%/commands/commands.c \
	%D%/commands/create.c \
	%D%/commands/datasets.c \
	%D%/commands/draft-adapter.c \
	%D%/commands/draft-rows.c \
	%D%/commands/draft-selection.c \
	%D%/commands/draft-split.c \
	%D%/commands/draft.h \
	%D%/commands/handoff-verify.c \
	%D%/commands/import.c \
	%D%/commands/jsonl.c \
	%D%/commands/jsonl.h \
	%D%/commands/operations.h \
	%D%/commands/print.c \
	%D%/commands/registry.c \
	%D%/commands/registry.h \
	%D%/commands/request-source.c \
	%D%/commands/request.c \
	%D%/commands/request.h \
	%D%/commands/resident.c \
	%D%/commands/resident.h \
	%D%/commands/routes.c \
	%D%/commands/collection.c \
	%D%/commands/collection.h \
	%D%/commands/tokenizer.c \
	%D%/commands/writer.c \
	%D%/commands/writer.h
commands_export_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_export_la_LIBADD = libhandoff.la libadapter-directory.la libprovgate-formats.la \
	$(PLUGIN_LIBS)
