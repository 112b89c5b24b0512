noinst_LTLIBRARIES += libbundle-format.la libbundle-commands.la
libbundle_format_la_SOURCES = %D%/format.c %D%/format.h %D%/rules.c %D%/rules.h
libbundle_commands_la_SOURCES = %D%/dataset.c %D%/dataset.h %D%/input.c %D%/input.h \
	%D%/outline.c %D%/outline.h %D%/packing.c %D%/packing.h %D%/recipe.c %D%/recipe.h \
	%D%/stored.c %D%/stored.h
libbundle_commands_la_LIBADD = libbundle-format.la libprovgate-formats.la

plugin_LTLIBRARIES += verifier-bundle.la commands-bundle.la commands-dataset.la commands-trace.la

verifier_bundle_la_SOURCES = %D%/container.c %D%/container.h %D%/verifiers.c
verifier_bundle_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_bundle_la_LIBADD = libbundle-format.la $(PLUGIN_LIBS)

commands_bundle_la_SOURCES = %D%/commands-bundle.c %D%/commands.h %D%/diff.c %D%/pack.c \
	%D%/routes.c
commands_bundle_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_bundle_la_LIBADD = libbundle-commands.la $(PLUGIN_LIBS)

commands_dataset_la_SOURCES = %D%/commands-dataset.c
commands_dataset_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_dataset_la_LIBADD = libbundle-commands.la $(PLUGIN_LIBS)

commands_trace_la_SOURCES = %D%/commands-trace.c
commands_trace_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_trace_la_LIBADD = libbundle-commands.la $(PLUGIN_LIBS)

EXTRA_DIST += docs/bundles.md docs/examples/churn

check_PROGRAMS += tests/unit/test-bundle
tests_unit_test_bundle_SOURCES = tests/unit/test-bundle.c
tests_unit_test_bundle_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_bundle_LDADD = $(UNIT_LIBS)
