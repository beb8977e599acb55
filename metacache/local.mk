noinst_LIBRARIES += libmetacache.a
libmetacache_a_SOURCES = \
	metacache/acl_cache.c metacache/acl_cache.h \
	metacache/dirtree.c metacache/dirtree.h \
	metacache/hashtable.c metacache/hashtable.h \
	metacache/icache.c metacache/icache.h \
	metacache/icache_evict.c metacache/icache_evict.h \
	metacache/import.c metacache/import.h \
	metacache/inode.c metacache/inode.h \
	metacache/insert.c metacache/insert.h \
	metacache/lookup.c metacache/lookup.h \
	metacache/mem_account.c metacache/mem_account.h \
	metacache/metacache.c metacache/metacache.h \
	metacache/miss.h \
	metacache/mutation.c \
	metacache/names.c metacache/names.h \
	metacache/nas_clock.c metacache/nas_clock.h \
	metacache/pack.c metacache/pack.h \
	metacache/path_digest.c metacache/path_digest.h \
	metacache/policy.c metacache/policy.h \
	metacache/snapshot.h \
	metacache/snapshot_format.h \
	metacache/snapshot_read.c \
	metacache/snapshot_write.c \
	metacache/users.c metacache/users.h
