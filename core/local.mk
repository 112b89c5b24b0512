include_HEADERS = %D%/include/provgate.h
pkginclude_HEADERS = $(wildcard $(srcdir)/%D%/include/provgate/*.h)
dist_policy_DATA = policies/default.yaml policies/production.yaml policies/ci.yaml

AM_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"' \
	-DPLUGINS_FROM_LIBRARY='"$(PLUGINS_FROM_LIBRARY)"' \
	-DPOLICIES_FROM_LIBRARY='"$(POLICIES_FROM_LIBRARY)"'
PLUGINS_FROM_LIBRARY := $(call relative,$(libdir),$(plugindir))
POLICIES_FROM_LIBRARY := $(call relative,$(libdir),$(policydir))

# Two segments in place of four: each start maps a dozen plugins, so this is felt.
AM_LDFLAGS += -Wl,-z,noseparate-code

libprovgate_la_LDFLAGS = $(LIBRARY_LINK_FLAGS)
libprovgate_la_LIBADD = $(BASE_LIBS) $(CORE_LIBS) -lm
libprovgate_la_SOURCES += \
	%D%/base/digest.c \
	%D%/base/error.c \
	%D%/base/fold.c \
	%D%/base/home.c \
	%D%/base/home.h \
	%D%/base/io.c \
	%D%/base/parallel.c \
	%D%/base/paths.c \
	%D%/base/scratch.c \
	%D%/base/secret.c \
	%D%/base/text.c \
	%D%/base/threads.c \
	%D%/base/threads.h \
	%D%/base/view.c \
	%D%/base/view.h \
	%D%/base/writeback.c \
	%D%/commands/digest.c \
	%D%/commands/operation.c \
	%D%/commands/policy.c \
	%D%/commands/store-add.c \
	%D%/commands/store-get.c \
	%D%/commands/table.c \
	%D%/commands/verify.c \
	%D%/host/config-read.c \
	%D%/host/config.c \
	%D%/host/context.c \
	%D%/host/cpus.c \
	%D%/host/hashers.c \
	%D%/host/host.h \
	%D%/host/plugin.c \
	%D%/host/storage.c \
	%D%/host/verifiers.c \
	%D%/internal.h \
	%D%/policy/assert.c \
	%D%/policy/load.c \
	%D%/policy/options.c \
	%D%/policy/pattern.c \
	%D%/policy/policy.h \
	%D%/policy/rules.c \
	%D%/report/json.c \
	%D%/report/junit.c \
	%D%/report/markdown.c \
	%D%/report/report.c \
	%D%/report/report.h \
	%D%/report/sarif.c \
	%D%/report/text.c

bin_PROGRAMS += provgate
provgate_SOURCES = %D%/cli/arguments.c %D%/cli/cli.h %D%/cli/complete.c %D%/cli/help.c \
	%D%/cli/main.c %D%/cli/progress.c %D%/cli/words.c
provgate_LDFLAGS = $(PROGRAM_LINK_FLAGS)
provgate_LDADD = $(PLUGIN_LIBS)

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = %D%/cli/completion/provgate
