C_TESTS += \
	tests/unit/kernel/test_kernel_files \
	tests/unit/kernel/test_kernel_mounts
