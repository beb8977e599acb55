man_MANS = doc/nfsplus.1 doc/nfsplus-status.1 doc/nfsplus.conf.5 doc/nfsplusd.8 doc/nfsplus-memcached.8
EXTRA_DIST += doc

# These pages are kept in the repository, so that they can be read there and installed from a cross
# build. Their lists come from the tables of settings and metrics.
GENERATED_PAGES = doc/settings.md doc/nfsplus.conf.5 doc/metrics.md

check_PROGRAMS += doc/generate_reference
TESTS += doc/test_reference.sh
AM_TESTS_ENVIRONMENT = export GENERATED_PAGES='$(GENERATED_PAGES)';

update-docs: doc/generate_reference
	for page in $(GENERATED_PAGES); do \
		doc/generate_reference $(srcdir)/$$page >page.tmp && mv page.tmp $(srcdir)/$$page || exit; \
	done
.PHONY: update-docs
