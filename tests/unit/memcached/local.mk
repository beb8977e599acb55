C_TESTS += \
	tests/unit/memcached/test_memcached \
	tests/unit/memcached/test_memcached_node \
	tests/unit/memcached/test_memcached_reply
