C_TESTS += \
	tests/unit/tasks/test_catalog \
	tests/unit/tasks/test_refill_schedule
EXTRA_DIST += \
	tests/unit/tasks/format-1
