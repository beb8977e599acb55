C_TESTS += \
	tests/unit/link/test_conn_health \
	tests/unit/link/test_conn_limit \
	tests/unit/link/test_health \
	tests/unit/link/test_hostnames \
	tests/unit/link/test_libnfs_adapter \
	tests/unit/link/test_link_table \
	tests/unit/link/test_meter \
	tests/unit/link/test_nas_conn
EXTRA_DIST += \
	tests/unit/link/tls_server.h

tests_unit_link_test_hostnames_LDFLAGS = \
	$(AM_LDFLAGS) -Wl,--wrap=clock_now,--wrap=random_u64,--wrap=workqueue_add \
	-Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo,--wrap=gethostname,--wrap=fopen
tests_unit_link_test_nas_conn_LDFLAGS = \
	$(AM_LDFLAGS) -Wl,--wrap=connect_reserved_port
