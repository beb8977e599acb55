if HAVE_HIREDIS
C_TESTS += \
	tests/unit/redis/test_redis_frame \
	tests/unit/redis/test_redis_node \
	tests/unit/redis/test_redis_reply
endif
