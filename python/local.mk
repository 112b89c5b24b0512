# pip or the Debian package installs this, since only they know where a Python looks.
EXTRA_DIST += python/pyproject.toml python/provgate/py.typed $(wildcard $(srcdir)/python/provgate/*.py) \
	debian/python3-provgate.install
