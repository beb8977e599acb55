C_TESTS += \
	tests/unit/invalidation/test_change_history \
	tests/unit/invalidation/test_inval_effects \
	tests/unit/invalidation/test_inval_event \
	tests/unit/invalidation/test_inval_state \
	tests/unit/invalidation/test_lease
EXTRA_DIST += \
	tests/unit/invalidation/format-1 \
	tests/unit/invalidation/format-2
