C_TESTS += \
	tests/unit/trace/test_trace_names \
	tests/unit/trace/test_trace_profile
