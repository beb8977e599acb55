C_TESTS += \
	tests/unit/tasks/test_catalog
EXTRA_DIST += \
	tests/unit/tasks/format-1
