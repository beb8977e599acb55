C_TESTS += \
	tests/unit/lib/test_address \
	tests/unit/lib/test_errmsg \
	tests/unit/lib/test_escape \
	tests/unit/lib/test_mailbox \
	tests/unit/lib/test_mount_table \
	tests/unit/lib/test_resolver \
	tests/unit/lib/test_state_file \
	tests/unit/lib/test_workqueue
tests_unit_lib_test_resolver_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=getaddrinfo
EXTRA_DIST += \
	tests/unit/lib/tcp_pair.h
