C_TESTS += \
	tests/unit/router/test_hedge \
	tests/unit/router/test_history \
	tests/unit/router/test_link_select \
	tests/unit/router/test_node_latency \
	tests/unit/router/test_node_select \
	tests/unit/router/test_transfer_sizes
