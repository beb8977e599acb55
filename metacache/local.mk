noinst_LIBRARIES += libmetacache.a
libmetacache_a_SOURCES = \
	metacache/acls.c metacache/acls.h \
	metacache/answer.c \
	metacache/change.c \
	metacache/evict.c metacache/evict.h \
	metacache/format.h \
	metacache/learn.c \
	metacache/lineage.c metacache/lineage.h \
	metacache/metacache.c metacache/metacache.h \
	metacache/miss.h \
	metacache/names.c metacache/names.h \
	metacache/nas_clock.c metacache/nas_clock.h \
	metacache/node.c metacache/node.h \
	metacache/pack.c metacache/pack.h \
	metacache/page.c metacache/page.h \
	metacache/places.c metacache/places.h \
	metacache/policy.c metacache/policy.h \
	metacache/restore.c \
	metacache/room.c metacache/room.h \
	metacache/save.c \
	metacache/snapshot.h \
	metacache/store.c metacache/store.h \
	metacache/table.c metacache/table.h \
	metacache/users.c metacache/users.h \
	metacache/view.c
