noinst_LIBRARIES += libcluster.a
libcluster_a_SOURCES = \
	proxy/cluster/aead.c proxy/cluster/aead.h \
	proxy/cluster/cluster.h \
	proxy/cluster/store.h

if HAVE_HIREDIS
libcluster_a_SOURCES += \
	proxy/cluster/cluster.c \
	proxy/cluster/redis_evictor.c proxy/cluster/redis_evictor.h \
	proxy/cluster/store_memcached.c proxy/cluster/store_memcached.h \
	proxy/cluster/store_redis.c proxy/cluster/store_redis.h \
	proxy/cluster/tier_chunk.c proxy/cluster/tier_chunk.h \
	proxy/cluster/tier_read.c proxy/cluster/tier_read.h \
	proxy/cluster/tier_replica.c proxy/cluster/tier_replica.h \
	proxy/cluster/tier_retention.c proxy/cluster/tier_retention.h \
	proxy/cluster/tier_stage.c proxy/cluster/tier_stage.h \
	proxy/cluster/tier_window.c proxy/cluster/tier_window.h
else
libcluster_a_SOURCES += proxy/cluster/cluster_stub.c
endif
