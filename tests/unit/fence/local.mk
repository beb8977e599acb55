C_TESTS += \
	tests/unit/fence/test_evidence \
	tests/unit/fence/test_fences \
	tests/unit/fence/test_known_names
