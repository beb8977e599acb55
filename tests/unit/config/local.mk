C_TESTS += \
	tests/unit/config/test_config
