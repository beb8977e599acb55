PROXY_UNIT_TESTS = \
	tests/unit/proxy/test_adapter \
	tests/unit/proxy/test_budget \
	tests/unit/proxy/test_channel \
	tests/unit/proxy/test_datasets \
	tests/unit/proxy/test_duplicates \
	tests/unit/proxy/test_entry \
	tests/unit/proxy/test_evidence \
	tests/unit/proxy/test_expiry \
	tests/unit/proxy/test_fences \
	tests/unit/proxy/test_health \
	tests/unit/proxy/test_hedge \
	tests/unit/proxy/test_helm \
	tests/unit/proxy/test_history \
	tests/unit/proxy/test_identity \
	tests/unit/proxy/test_jobs \
	tests/unit/proxy/test_journal \
	tests/unit/proxy/test_lending \
	tests/unit/proxy/test_loss \
	tests/unit/proxy/test_meter \
	tests/unit/proxy/test_metrics \
	tests/unit/proxy/test_mounted_paths \
	tests/unit/proxy/test_outbox \
	tests/unit/proxy/test_patience \
	tests/unit/proxy/test_pick \
	tests/unit/proxy/test_regions \
	tests/unit/proxy/test_review \
	tests/unit/proxy/test_roster \
	tests/unit/proxy/test_stall \
	tests/unit/proxy/test_trace \
	tests/unit/proxy/test_unstable \
	tests/unit/proxy/test_translate \
	tests/unit/proxy/test_wait_queue
check_PROGRAMS += $(PROXY_UNIT_TESTS)
TESTS += $(PROXY_UNIT_TESTS)
EXTRA_DIST += tests/unit/proxy/tcp.h tests/unit/proxy/tls_server.h

tests_unit_proxy_test_adapter_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_adapter_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_budget_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_budget_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_channel_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_channel_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=connect_reserved_port
tests_unit_proxy_test_channel_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_datasets_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) \
	-DCATALOG_FIXTURES='"$(srcdir)/tests/unit/proxy/format-1"'
tests_unit_proxy_test_datasets_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
EXTRA_DIST += tests/unit/proxy/format-1

tests_unit_proxy_test_duplicates_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_duplicates_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_entry_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_entry_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_expiry_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_expiry_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_evidence_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_evidence_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_fences_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_fences_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_health_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_health_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_hedge_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_hedge_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_helm_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_helm_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_history_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_history_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_identity_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_identity_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_jobs_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_jobs_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_journal_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_journal_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_unstable_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_unstable_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_lending_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_lending_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=free,--wrap=munlock,--wrap=pipe2,--wrap=vmsplice,--wrap=splice
tests_unit_proxy_test_lending_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_loss_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_loss_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_meter_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_meter_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_metrics_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_metrics_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_mounted_paths_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_mounted_paths_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_outbox_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_outbox_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_patience_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_patience_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_pick_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_pick_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_regions_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_regions_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_review_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_review_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_roster_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_roster_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_stall_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_stall_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_trace_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_trace_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_translate_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_translate_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_proxy_test_wait_queue_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_proxy_test_wait_queue_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
