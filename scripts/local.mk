EXTRA_DIST += README.md CHANGELOG.md scripts .ci .clang-tidy .dockerignore .flake8 .shellcheckrc pyproject.toml

monitoringdir = $(docdir)/monitoring
monitoring_DATA = scripts/monitoring/alerts.yml scripts/monitoring/dashboard.json

# What is generated goes outside scripts/, all of which "make dist" would take.

# These are not put in /etc, as autofs would then hide whatever is at their mount point.
autofsdir = $(pkgdatadir)/autofs
autofs_DATA = scripts/autofs/auto.nfsplus scripts/autofs/nfsplus.autofs

zshcompletiondir = $(datadir)/zsh/site-functions
zshcompletion_DATA = scripts/completion/_nfsplus

# bash-completion loads the file that has the name of the command.
BASH_COMPLETIONS = completions/nfsplus completions/nfsplus-status completions/nfsplusd
bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = $(BASH_COMPLETIONS)
CLEANFILES += $(BASH_COMPLETIONS)

$(BASH_COMPLETIONS): $(srcdir)/scripts/completion/nfsplus.bash
	$(AM_V_GEN)$(MKDIR_P) completions && cat $(srcdir)/scripts/completion/nfsplus.bash >$@

dist_sbin_SCRIPTS = scripts/nfsplus-memcached

# Whom the unit runs memcached as. This is Debian's name, and the RPM gives another.
memcached_user = memcache

# The daemon's unit waits for a notice that only a daemon with libsystemd sends.
if HAVE_SYSTEMD
systemdsystemunit_DATA = nfsplus.service nfsplus-memcached.service
CLEANFILES += $(systemdsystemunit_DATA)

nfsplus.service: $(srcdir)/scripts/systemd/nfsplus.service.in Makefile
	$(AM_V_GEN)$(SED) -e 's|@sbindir[@]|$(sbindir)|' -e 's|@bindir[@]|$(bindir)|' \
		$(srcdir)/scripts/systemd/nfsplus.service.in >$@.tmp && mv $@.tmp $@

nfsplus-memcached.service: $(srcdir)/scripts/systemd/nfsplus-memcached.service.in Makefile
	$(AM_V_GEN)$(SED) -e 's|@sbindir[@]|$(sbindir)|' -e 's|@memcached_user[@]|$(memcached_user)|' \
		$(srcdir)/scripts/systemd/nfsplus-memcached.service.in >$@.tmp && mv $@.tmp $@
endif

udevrules_DATA = 99-nfsplus.rules
CLEANFILES += 99-nfsplus.rules

99-nfsplus.rules: $(srcdir)/scripts/udev/99-nfsplus.rules.in Makefile
	$(AM_V_GEN)$(SED) 's|@bindir[@]|$(bindir)|' \
		$(srcdir)/scripts/udev/99-nfsplus.rules.in >$@.tmp && mv $@.tmp $@
