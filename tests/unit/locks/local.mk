C_TESTS += \
	tests/unit/locks/test_range_set
