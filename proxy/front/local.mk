noinst_LIBRARIES += libfront.a
libfront_a_SOURCES = \
	proxy/front/admit_queue.c proxy/front/admit_queue.h \
	proxy/front/client_conn.c proxy/front/client_conn.h \
	proxy/front/dispatch.c proxy/front/dispatch.h \
	proxy/front/drc.c proxy/front/drc.h \
	proxy/front/front.c proxy/front/front.h \
	proxy/front/listen_sockets.c proxy/front/listen_sockets.h \
	proxy/front/mount_resolve.c proxy/front/mount_resolve.h \
	proxy/front/mount_server.c proxy/front/mount_server.h \
	proxy/front/mount_task.c proxy/front/mount_task.h \
	proxy/front/nfs_server.c proxy/front/nfs_server.h \
	proxy/front/path_walk.c proxy/front/path_walk.h \
	proxy/front/portmap.c proxy/front/portmap.h \
	proxy/front/rpcbind.c proxy/front/rpcbind.h \
	proxy/front/sendq.c proxy/front/sendq.h \
	proxy/front/subdir_probe.c proxy/front/subdir_probe.h \
	proxy/front/translate.c proxy/front/translate.h
