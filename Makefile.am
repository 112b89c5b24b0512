# One non-recursive build. Each directory adds to these lists in its own local.mk.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(srcdir)/core/include -I$(srcdir)/plugins \
	$(BASE_CFLAGS) $(CORE_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -ffp-contract=off $(WARN_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed

plugindir = $(pkglibdir)
policydir = $(pkgdatadir)/policies

# An installation finds its parts relative to one another, so it works wherever it is unpacked.
relative = $(shell realpath -sm --relative-to='$(1)' '$(2)')

PLUGIN_LINK_FLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,-z,defs
PROGRAM_LINK_FLAGS = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN/$(call relative,$(bindir),$(libdir))'
UNIT_LINK_FLAGS = $(AM_LDFLAGS) -no-install
PLUGIN_LIBS = libprovgate.la $(BASE_LIBS)
UNIT_LIBS = $(PLUGIN_LIBS) $(CMOCKA_LIBS)

lib_LTLIBRARIES = libprovgate.la
libprovgate_la_SOURCES =
plugin_LTLIBRARIES =
noinst_LTLIBRARIES =
bin_PROGRAMS =
check_PROGRAMS =
dist_man_MANS =
pkgconfig_DATA = provgate.pc
EXTRA_DIST = LICENSE CHANGELOG.md bootstrap docs

include core/local.mk
include core/json/local.mk
include core/digest/local.mk
include core/document/local.mk
include hashers/local.mk
include storage/fs/local.mk
include storage/tar/local.mk
include storage/s3/local.mk
include plugins/common/local.mk
include plugins/files/local.mk
include plugins/adapter/local.mk
include plugins/lineage/local.mk
include plugins/bundle/local.mk
include plugins/hf-trl/local.mk
include plugins/teacher/local.mk
include plugins/signature/local.mk
include plugins/conformance/local.mk
include plugins/http/local.mk
include plugins/runtime/local.mk
include tests/local.mk

# stage/bin/provgate runs from the build tree as it will once installed, without libtool's wrapper.
STAGE = stage/root
STAGE_COPY = cp -Pu --remove-destination
all-local: $(lib_LTLIBRARIES) $(plugin_LTLIBRARIES) $(bin_PROGRAMS)
	@$(MKDIR_P) $(STAGE)$(bindir) $(STAGE)$(plugindir) $(STAGE)$(policydir)
	@$(STAGE_COPY) .libs/libprovgate.so* $(STAGE)$(libdir)
	@$(STAGE_COPY) $(plugin_LTLIBRARIES:%.la=.libs/%.so) $(STAGE)$(plugindir)
	@$(STAGE_COPY) $(bin_PROGRAMS:%=.libs/%) $(STAGE)$(bindir)
	@$(STAGE_COPY) $(dist_policy_DATA:%=$(srcdir)/%) $(STAGE)$(policydir)
	@ln -sfn root$(bindir) stage/bin && ln -sfn root$(libdir) stage/lib

clean-local:
	rm -rf stage

# clang-tidy on every C file that Git tracks, with other projects' headers as system headers.
TIDY_FLAGS = -std=gnu11 -DPACKAGE_VERSION='"$(VERSION)"' $(filter-out $(BASE_CFLAGS),$(AM_CPPFLAGS)) \
	$(patsubst -I%,-isystem %,$(BASE_CFLAGS))
tidy:
	@$(MAKE) $$(git -C $(srcdir) ls-files '*.c' | sed 's/$$/.tidy/')
%.tidy:
	@out=$$(clang-tidy --quiet $(srcdir)/$* -- $(TIDY_FLAGS) 2>&1) || { echo "$$out"; exit 1; }

.PHONY: tidy
