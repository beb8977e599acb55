C_TESTS += \
	tests/unit/invalidation/test_inval_effects \
	tests/unit/invalidation/test_inval_event \
	tests/unit/invalidation/test_inval_state
EXTRA_DIST += \
	tests/unit/invalidation/format-1
