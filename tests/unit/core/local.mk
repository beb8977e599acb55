C_TESTS += \
	tests/unit/core/test_cache_load \
	tests/unit/core/test_identity \
	tests/unit/core/test_mem_budget \
	tests/unit/core/test_request \
	tests/unit/core/test_short_read \
	tests/unit/core/test_trace_ring
