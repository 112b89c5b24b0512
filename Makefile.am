# One non-recursive build. Each directory adds to these lists in its own local.mk.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(srcdir)/core/include -I$(srcdir)/plugins \
	-I$(srcdir)/storage $(BASE_CFLAGS) $(CORE_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -ffp-contract=off $(WARN_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed

plugindir = $(pkglibdir)
policydir = $(pkgdatadir)/policies

# An installation finds its parts relative to one another, so it works wherever it is unpacked.
relative = $(shell realpath -sm --relative-to='$(1)' '$(2)')

LIBRARY_LINK_FLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-Bsymbolic-functions
PLUGIN_LINK_FLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,-z,defs \
	-Wl,-rpath,'$$ORIGIN/..'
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
EXTRA_DIST = CHANGELOG.md README.md LICENSE bootstrap debian/changelog debian/control debian/copyright \
	debian/provgate-dev.install debian/provgate.install debian/rules debian/source/format docs

include core/local.mk
include core/base/json/local.mk
include core/digest/local.mk
include core/gate/local.mk
include core/store/local.mk
include core/target/local.mk
include core/base/document/local.mk
include hashers/local.mk
include plugins/http-client/local.mk
include storage/fs/local.mk
include storage/tar/local.mk
include storage/remote/local.mk
include storage/s3/local.mk
include storage/hf/local.mk
include storage/oci/local.mk
include plugins/formats/local.mk
include plugins/files/local.mk
include plugins/model/local.mk
include plugins/adapter/local.mk
include plugins/lineage/local.mk
include plugins/bundle/local.mk
include plugins/hf-trl/local.mk
include plugins/teacher/local.mk
include plugins/signature/local.mk
include plugins/attest/local.mk
include plugins/bom/local.mk
include plugins/programs/local.mk
include plugins/conformance/local.mk
include plugins/http/local.mk
include plugins/release/local.mk
include plugins/slots/local.mk
include plugins/runtime/local.mk
include python/local.mk
include docs/local.mk
include tests/local.mk
include tests/fuzz/local.mk

# stage/bin/provgate runs from the build tree as it will once installed, without libtool's wrapper.
STAGE = stage/root
STAGE_COPY = cp -Pu --remove-destination
all-local: $(lib_LTLIBRARIES) $(plugin_LTLIBRARIES) $(bin_PROGRAMS) $(pkgconfig_DATA)
	@$(MKDIR_P) $(STAGE)$(libdir)/pkgconfig $(STAGE)$(bindir) $(STAGE)$(plugindir) $(STAGE)$(policydir)
	@$(STAGE_COPY) $(lib_LTLIBRARIES:%.la=.libs/%.so*) $(STAGE)$(libdir)
	@$(STAGE_COPY) $(plugin_LTLIBRARIES:%.la=.libs/%.so) $(STAGE)$(plugindir)
	@$(STAGE_COPY) $(bin_PROGRAMS:%=.libs/%) $(STAGE)$(bindir)
	@$(STAGE_COPY) $(dist_policy_DATA:%=$(srcdir)/%) $(STAGE)$(policydir)
	@ln -sfn root$(bindir) stage/bin && ln -sfn root$(libdir) stage/lib
	@sed -e 's|^libdir=.*|libdir=$(abs_builddir)/stage/lib|' \
		-e 's|^includedir=.*|includedir=$(abs_srcdir)/core/include|' \
		-e 's|^docdir=.*|docdir=$(abs_srcdir)/docs|' provgate.pc >stage/lib/pkgconfig/provgate.pc
	@sed -e 's|^libdir=.*|libdir=$(abs_builddir)/stage/lib|' \
		-e 's|^includedir=.*|includedir=$(abs_srcdir)/plugins/formats/include|' \
		plugins/formats/provgate-formats.pc >stage/lib/pkgconfig/provgate-formats.pc

clean-local:
	rm -rf stage

# Libtool warns of each plugin that it links again for installation, which is no fault.
AM_LIBTOOLFLAGS = --quiet --no-warnings
INSTALLED_LA = $(lib_LTLIBRARIES:%='$(DESTDIR)$(libdir)/%') \
	$(plugin_LTLIBRARIES:%='$(DESTDIR)$(plugindir)/%')
# The manual and the examples, without what building an example leaves behind.
DOCUMENTS = $(shell cd $(srcdir)/docs && find *.md *.png examples -name __pycache__ -prune -o \
	-type f ! -name '*.so' ! -name gate -print)
# These are installed among the pages, so their links lose the directory.
TOP_DOCUMENTS = README.md CHANGELOG.md

# Plugins are installed after the library, so this runs after both.
install-data-hook:
	rm -f $(INSTALLED_LA)
	@cd $(srcdir)/docs && for file in $(DOCUMENTS); do \
		install -D -m 644 $$file '$(DESTDIR)$(docdir)'/$$file || exit; done
	@for file in $(TOP_DOCUMENTS); do \
		sed 's|](docs/|](|g' $(srcdir)/$$file >'$(DESTDIR)$(docdir)'/$$file && \
		chmod 644 '$(DESTDIR)$(docdir)'/$$file || exit; done

# Without its .la files, libtool does not know what it installed.
uninstall-local:
	rm -f $(lib_LTLIBRARIES:%.la='$(DESTDIR)$(libdir)'/%.so*) \
		$(plugin_LTLIBRARIES:%.la='$(DESTDIR)$(plugindir)/%.so')
	@rm -f $(DOCUMENTS:%='$(DESTDIR)$(docdir)/%') $(TOP_DOCUMENTS:%='$(DESTDIR)$(docdir)/%')

# clang-tidy on every C file that Git tracks, with other projects' headers as system headers.
TIDY_FLAGS = -std=gnu11 -DPACKAGE_VERSION='"$(VERSION)"' $(filter-out $(BASE_CFLAGS),$(AM_CPPFLAGS)) \
	$(patsubst -I%,-isystem %,$(BASE_CFLAGS))
tidy:
	@$(MAKE) $$(git -C $(srcdir) ls-files '*.c' | sed 's/$$/.tidy/')
%.tidy:
	@out=$$(clang-tidy --quiet $(srcdir)/$* -- $(TIDY_FLAGS) 2>&1) || { echo "$$out"; exit 1; }

.PHONY: tidy
