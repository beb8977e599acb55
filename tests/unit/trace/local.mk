C_TESTS += \
	tests/unit/trace/test_trace
