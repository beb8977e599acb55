C_TESTS += \
	tests/unit/locks/test_lock_table \
	tests/unit/locks/test_range_set
