EXTRA_DIST += $(wildcard $(srcdir)/tests/*.py $(srcdir)/tests/*/*.py) tests/pytest.ini tests/tsan.supp \
	tests/e2e/format-1-facts.json tests/e2e/broken-models-home.json tests/e2e/format-1-home.json \
	tests/slow-volume.c tests/unit/unit.h tests/vectors

TEST_ENVIRONMENT = PROVGATE_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1

# make check TEST_FLAGS='-k policy'
check-local: all $(check_PROGRAMS)
	$(TEST_ENVIRONMENT) $(PYTHON) -m pytest -n auto $(srcdir)/tests $(TEST_FLAGS)

# The demo and the plugin kit, on what `make install` has installed.
installcheck-local:
	PATH='$(bindir)':$$PATH sh '$(docdir)/examples/demo.sh' >/dev/null
	PROVGATE_BINDIR='$(bindir)' PROVGATE_PKGCONFIGDIR='$(pkgconfigdir)' $(TEST_ENVIRONMENT) \
		$(PYTHON) -m pytest $(srcdir)/tests/e2e/test_kit.py

# make bench BENCH='digest lineage'
bench scale: all
	$(TEST_ENVIRONMENT) PYTHONPATH='$(abs_srcdir)/tests:$(abs_srcdir)/tests/e2e' \
		$(PYTHON) -m bench $@ $(BENCH)

.PHONY: bench scale
