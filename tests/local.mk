EXTRA_DIST += tests/bench tests/harness tests/kernel tests/scenarios tests/soak tests/system

# Whole directories go into the tarball, but not what Python and the compiler leave in them.
dist-hook:
	find '$(distdir)' \( -name __pycache__ -o -name .deps -o -name .dirstamp -o -name '*.o' \) \
		-prune -exec rm -rf {} +
	cd '$(distdir)' && rm -f $(noinst_PROGRAMS)
