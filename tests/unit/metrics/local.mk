C_TESTS += \
	tests/unit/metrics/test_metrics
