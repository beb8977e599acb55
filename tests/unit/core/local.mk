C_TESTS += \
	tests/unit/core/test_identity \
	tests/unit/core/test_mem_budget \
	tests/unit/core/test_trace_ring
