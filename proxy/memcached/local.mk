noinst_LIBRARIES += libmemcached_client.a
libmemcached_client_a_SOURCES = \
	proxy/memcached/memcached.c proxy/memcached/memcached.h \
	proxy/memcached/memcached_client.c proxy/memcached/memcached_client.h \
	proxy/memcached/memcached_conn.c proxy/memcached/memcached_conn.h \
	proxy/memcached/memcached_evictor.c proxy/memcached/memcached_evictor.h \
	proxy/memcached/memcached_node.c proxy/memcached/memcached_node.h \
	proxy/memcached/memcached_probe.c proxy/memcached/memcached_probe.h \
	proxy/memcached/memcached_reply.c proxy/memcached/memcached_reply.h \
	proxy/memcached/memcached_report.c
