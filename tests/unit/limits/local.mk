C_TESTS += \
	tests/unit/limits/test_scheduler
