C_TESTS += \
	tests/unit/fence/test_evidence \
	tests/unit/fence/test_fences
