noinst_LTLIBRARIES += libhandoff.la
libhandoff_la_SOURCES = \
	%D%/batches.c %D%/batches.h \
	%D%/corpus-grpo.c %D%/corpus-sft.c %D%/corpus.h \
	%D%/documents.c %D%/documents.h \
	%D%/handoff.c %D%/handoff.h \
	%D%/handoff-corpus.c \
	%D%/handoff-peft.c \
	%D%/lines.c %D%/lines.h \
	%D%/rollout.c %D%/rollout.h \
	%D%/rollout-skim.c \
	%D%/row-grpo.c %D%/row-sft.c %D%/rows.h \
	%D%/shapes.c %D%/shapes.h \
	%D%/wire.c %D%/wire.h \
	%D%/wire-print.c

plugin_LTLIBRARIES += verifier-hf-trl.la
verifier_hf_trl_la_SOURCES = %D%/verifier.c
verifier_hf_trl_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_hf_trl_la_LIBADD = libhandoff.la libcommon.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-export.la
commands_export_la_SOURCES = \
	%D%/commands.c %D%/operations.h \
	%D%/create.c \
	%D%/datasets.c \
	%D%/draft-adapter.c %D%/draft-rows.c %D%/draft-selection.c %D%/draft-split.c %D%/draft.h \
	%D%/handoff-verify.c \
	%D%/import.c \
	%D%/jsonl.c %D%/jsonl.h \
	%D%/print.c \
	%D%/registry.c %D%/registry.h \
	%D%/request.c %D%/request-source.c %D%/request.h \
	%D%/resident.c %D%/resident.h \
	%D%/routes.c \
	%D%/shelf.c %D%/shelf.h \
	%D%/tokenizer.c \
	%D%/writer.c %D%/writer.h
commands_export_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_export_la_LIBADD = libhandoff.la libcommon.la $(PLUGIN_LIBS)
