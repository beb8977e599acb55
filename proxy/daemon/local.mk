noinst_LIBRARIES += libdaemon.a
libdaemon_a_SOURCES = \
	proxy/daemon/daemon.c proxy/daemon/daemon.h \
	proxy/daemon/daemon_commands.c proxy/daemon/daemon_commands.h \
	proxy/daemon/drain.c proxy/daemon/drain.h \
	proxy/daemon/keyring.c proxy/daemon/keyring.h \
	proxy/daemon/memlimit.c proxy/daemon/memlimit.h \
	proxy/daemon/outlast_mounts.c proxy/daemon/outlast_mounts.h \
	proxy/daemon/own_mounts.c proxy/daemon/own_mounts.h \
	proxy/daemon/pipeline.c proxy/daemon/pipeline.h \
	proxy/daemon/reload.c proxy/daemon/reload.h \
	proxy/daemon/systemd.c proxy/daemon/systemd.h \
	proxy/daemon/worker_pool.c proxy/daemon/worker_pool.h
