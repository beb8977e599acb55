C_TESTS += \
	tests/unit/state/test_export_record \
	tests/unit/state/test_mounted_paths
