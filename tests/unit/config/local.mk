C_TESTS += \
	tests/unit/config/test_config \
	tests/unit/config/test_manual
