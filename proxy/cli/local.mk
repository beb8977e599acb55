noinst_LIBRARIES += libcli.a
libcli_a_SOURCES = \
	proxy/cli/cmdline.c proxy/cli/cmdline.h \
	proxy/cli/command_admin.c \
	proxy/cli/command_datasets.c \
	proxy/cli/command_paths.c \
	proxy/cli/command_status.c \
	proxy/cli/command_trace.c \
	proxy/cli/command_warm.c \
	proxy/cli/command_watch.c \
	proxy/cli/commands.h \
	proxy/cli/control_client.c proxy/cli/control_client.h \
	proxy/cli/dashboard.c proxy/cli/dashboard.h \
	proxy/cli/drop_in.c proxy/cli/drop_in.h \
	proxy/cli/field.h \
	proxy/cli/path_mapper.c proxy/cli/path_mapper.h \
	proxy/cli/progress_bar.c proxy/cli/progress_bar.h \
	proxy/cli/read_list.c proxy/cli/read_list.h \
	proxy/cli/recent_stats.c proxy/cli/recent_stats.h \
	proxy/cli/screen.c proxy/cli/screen.h \
	proxy/cli/status_reply.c proxy/cli/status_reply.h \
	proxy/cli/status_table.c proxy/cli/status_table.h \
	proxy/cli/summary.c proxy/cli/summary.h \
	proxy/cli/task_client.c proxy/cli/task_client.h \
	proxy/cli/trace_table.c proxy/cli/trace_table.h \
	proxy/cli/units.c proxy/cli/units.h \
	proxy/cli/view_table.c proxy/cli/view_table.h

# The installed drop-in is what "nfsplus mount-config" prints for the default settings, which
# tests/unit/cli/test_programs.sh checks. The build cannot run that command itself: it would read
# this host's conf file, and a cross build cannot run it at all.
DROP_IN = proxy/cli/nfsplus.conf
DROP_IN_SOURCE = $(srcdir)/proxy/cli/nfsplus.conf.in
DEFAULTS_SOURCE = $(srcdir)/proxy/config/config.h
noinst_DATA = $(DROP_IN)
CLEANFILES += $(DROP_IN) proxy/cli/drop_in.inc
EXTRA_DIST += proxy/cli/nfsplus.conf.in

$(DROP_IN): $(DROP_IN_SOURCE) $(DEFAULTS_SOURCE) Makefile
	$(AM_V_GEN)$(MKDIR_P) proxy/cli && \
	port=$$($(SED) -n 's/^.define CONFIG_DEFAULT_PORT //p' $(DEFAULTS_SOURCE)) && \
	control=$$($(SED) -n 's/^.define CONFIG_DEFAULT_CONTROL "\(.*\)"/\1/p' $(DEFAULTS_SOURCE)) && \
	$(SED) -e "s|@port[@]|$${port:?}|g; s|@lock[@]|True|; s|@control[@]|$${control:?}|" \
		$(DROP_IN_SOURCE) >$@.tmp && mv $@.tmp $@

# The same text, as the format string of drop_in_format().
proxy/cli/drop_in.$(OBJEXT): proxy/cli/drop_in.inc
proxy/cli/drop_in.inc: $(DROP_IN_SOURCE) Makefile
	$(AM_V_GEN)$(MKDIR_P) proxy/cli && \
	$(SED) -e 's|@port[@]|%1$$u|g; s|@lock[@]|%2$$s|; s|@control[@]|%3$$s|' \
		-e 's|"|\\"|g; s|.*|"&\\n"|' $(DROP_IN_SOURCE) >$@.tmp && mv $@.tmp $@

install-data-hook: $(DROP_IN)
	@dir='$(DESTDIR)$(nfsmountdir)'; target=$$dir/nfsplus.conf; \
	$(SHELL) $(srcdir)/scripts/upgrade-drop-in "$$target" ./nfsplus; \
	if cmp -s $(DROP_IN) "$$target"; then \
		:; \
	elif test -e "$$target" || test -h "$$target"; then \
		echo "Kept $$target, which differs from this release's drop-in."; \
		echo "Compare it with the output of: $(bindir)/nfsplus mount-config"; \
	elif $(MKDIR_P) "$$dir" 2>/dev/null && test -w "$$dir"; then \
		echo " $(INSTALL_DATA) $(DROP_IN) '$$target'"; \
		$(INSTALL_DATA) $(DROP_IN) "$$target"; \
	else \
		echo "Not installed: $$target, as you may not write there."; \
		echo "mount.nfs reads that directory whatever the prefix. Before you mount, run:"; \
		echo "  sudo mkdir -p '$$dir'"; \
		echo "  $(bindir)/nfsplus mount-config | sudo tee '$$target'"; \
	fi >&2

uninstall-local: $(DROP_IN)
	@dir='$(DESTDIR)$(nfsmountdir)'; target=$$dir/nfsplus.conf; \
	if cmp -s $(DROP_IN) "$$target" && test -w "$$dir"; then \
		echo " rm -f '$$target'"; \
		rm -f "$$target"; \
	elif test -e "$$target"; then \
		echo "Kept $$target, which was changed or is not yours to remove." >&2; \
		echo "It applies to every mount of localhost and 127.0.0.1 until you remove it." >&2; \
	fi

AM_DISTCHECK_CONFIGURE_FLAGS = --with-nfsmountdir='$${prefix}/etc/nfsmount.conf.d'
