dist_policy_DATA += policies/trainer.yaml

noinst_LTLIBRARIES += libmodel.la
libmodel_la_SOURCES = \
	%D%/card.c \
	%D%/code.c \
	%D%/components.c \
	%D%/config.c \
	%D%/facts.c \
	%D%/gguf-parts.c \
	%D%/index.c \
	%D%/lookup.c \
	%D%/model.c %D%/model.h \
	%D%/onnx-data.c \
	%D%/sets.c \
	%D%/settings.c \
	%D%/tokenizer-ids.c

plugin_LTLIBRARIES += verifier-model.la commands-inspect.la

verifier_model_la_SOURCES = %D%/values.h %D%/values-scan.c %D%/values-verify.c %D%/verifier.c
# This lets the compiler vectorise the scan's loop, and links no OpenMP library.
verifier_model_la_CFLAGS = $(AM_CFLAGS) -fopenmp-simd
verifier_model_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_model_la_LIBADD = libmodel.la libprovgate-formats.la $(PLUGIN_LIBS)

commands_inspect_la_SOURCES = %D%/inspect.c
commands_inspect_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_inspect_la_LIBADD = libmodel.la libprovgate-formats.la $(PLUGIN_LIBS)
