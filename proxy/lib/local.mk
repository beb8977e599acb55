noinst_LIBRARIES += liblib.a
liblib_a_SOURCES = \
	proxy/lib/acceptor.c proxy/lib/acceptor.h \
	proxy/lib/address.c proxy/lib/address.h \
	proxy/lib/address_pool.c proxy/lib/address_pool.h \
	proxy/lib/clock.c proxy/lib/clock.h \
	proxy/lib/counter.h \
	proxy/lib/errmsg.c proxy/lib/errmsg.h \
	proxy/lib/escape.c proxy/lib/escape.h \
	proxy/lib/fd_shortage.c proxy/lib/fd_shortage.h \
	proxy/lib/fs.c proxy/lib/fs.h \
	proxy/lib/histogram.c proxy/lib/histogram.h \
	proxy/lib/log.c proxy/lib/log.h \
	proxy/lib/mailbox.c proxy/lib/mailbox.h \
	proxy/lib/memory.c proxy/lib/memory.h \
	proxy/lib/mount_table.c proxy/lib/mount_table.h \
	proxy/lib/nfs_volumes.c proxy/lib/nfs_volumes.h \
	proxy/lib/pin_tag.h \
	proxy/lib/plural.h \
	proxy/lib/quantity.c proxy/lib/quantity.h \
	proxy/lib/random.c proxy/lib/random.h \
	proxy/lib/resolver.c proxy/lib/resolver.h \
	proxy/lib/shm_file.c proxy/lib/shm_file.h \
	proxy/lib/shm_table.c proxy/lib/shm_table.h \
	proxy/lib/spelling.c proxy/lib/spelling.h \
	proxy/lib/startup.c proxy/lib/startup.h \
	proxy/lib/state_file.c proxy/lib/state_file.h \
	proxy/lib/thread.c proxy/lib/thread.h \
	proxy/lib/workqueue.c proxy/lib/workqueue.h
