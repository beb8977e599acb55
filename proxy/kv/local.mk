noinst_LIBRARIES += libkv.a
libkv_a_SOURCES = \
	proxy/kv/kv_conn.c proxy/kv/kv_conn.h \
	proxy/kv/kv_health.c proxy/kv/kv_health.h
