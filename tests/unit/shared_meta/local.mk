C_TESTS += \
	tests/unit/shared_meta/test_host_clocks \
	tests/unit/shared_meta/test_meta_record
