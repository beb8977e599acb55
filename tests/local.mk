EXTRA_DIST += tests/bench tests/harness tests/kernel tests/scenarios tests/soak tests/system

# Whole folders go into the tarball, but not what Python leaves in them.
dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +
