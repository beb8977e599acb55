noinst_LIBRARIES += liblink.a
liblink_a_SOURCES = \
	proxy/link/conn_health.c proxy/link/conn_health.h \
	proxy/link/conn_pool.c proxy/link/conn_pool.h \
	proxy/link/connect.c proxy/link/connect.h \
	proxy/link/health.c proxy/link/health.h \
	proxy/link/hostnames.c proxy/link/hostnames.h \
	proxy/link/libnfs_adapter.c proxy/link/libnfs_adapter.h \
	proxy/link/link.c proxy/link/link.h \
	proxy/link/link_table.c proxy/link/link_table.h \
	proxy/link/meter.c proxy/link/meter.h \
	proxy/link/mountd.c proxy/link/mountd.h \
	proxy/link/nas_conn.c proxy/link/nas_conn.h \
	proxy/link/prober.c proxy/link/prober.h \
	proxy/link/rpc_task.c proxy/link/rpc_task.h
