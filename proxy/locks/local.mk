noinst_LIBRARIES += liblocks.a
liblocks_a_SOURCES = \
	proxy/locks/lock_fsm.c proxy/locks/lock_fsm.h \
	proxy/locks/lock_log.c proxy/locks/lock_log.h \
	proxy/locks/lock_mounts.c proxy/locks/lock_mounts.h \
	proxy/locks/lock_recovery.c proxy/locks/lock_recovery.h \
	proxy/locks/lock_table.c proxy/locks/lock_table.h \
	proxy/locks/lockd.c proxy/locks/lockd.h \
	proxy/locks/locks.c proxy/locks/locks.h \
	proxy/locks/misrouted.c proxy/locks/misrouted.h \
	proxy/locks/nlm_call.c proxy/locks/nlm_call.h \
	proxy/locks/nlm_conn.c proxy/locks/nlm_conn.h \
	proxy/locks/nlm_host.c proxy/locks/nlm_host.h \
	proxy/locks/nlm_peer.c proxy/locks/nlm_peer.h \
	proxy/locks/nlm_register.c proxy/locks/nlm_register.h \
	proxy/locks/nlm_rpcb.c proxy/locks/nlm_rpcb.h \
	proxy/locks/nlm_server.c proxy/locks/nlm_server.h \
	proxy/locks/range_set.c proxy/locks/range_set.h
