C_TESTS += \
	tests/unit/lib/test_address \
	tests/unit/lib/test_escape \
	tests/unit/lib/test_mount_table \
	tests/unit/lib/test_state_file \
	tests/unit/lib/test_workqueue
EXTRA_DIST += \
	tests/unit/lib/tcp_pair.h
