noinst_LIBRARIES += libredis.a
libredis_a_SOURCES =

if HAVE_HIREDIS
libredis_a_SOURCES += \
	proxy/redis/redis.c proxy/redis/redis.h \
	proxy/redis/redis_client.c proxy/redis/redis_client.h \
	proxy/redis/redis_command.h \
	proxy/redis/redis_conn.c proxy/redis/redis_conn.h \
	proxy/redis/redis_frame.c proxy/redis/redis_frame.h \
	proxy/redis/redis_monitor.h \
	proxy/redis/redis_node.c proxy/redis/redis_node.h \
	proxy/redis/redis_probe.c proxy/redis/redis_probe.h \
	proxy/redis/redis_reply.c proxy/redis/redis_reply.h \
	proxy/redis/redis_report.c
endif
