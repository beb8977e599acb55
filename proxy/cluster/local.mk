libproxy_a_SOURCES += \
	proxy/cluster/cluster.h \
	proxy/cluster/tier.h \
	proxy/cluster/keys.c proxy/cluster/keys.h \
	proxy/cluster/seal.c proxy/cluster/seal.h

if HAVE_HIREDIS
libproxy_a_SOURCES += \
	proxy/cluster/chunks.c proxy/cluster/chunks.h \
	proxy/cluster/crowd.c proxy/cluster/crowd.h \
	proxy/cluster/haul.c \
	proxy/cluster/quest.c proxy/cluster/quest.h \
	proxy/cluster/room.c proxy/cluster/room.h \
	proxy/cluster/tier.c \
	proxy/cluster/words.h \
	proxy/cluster/cluster.c \
	proxy/cluster/engine.c proxy/cluster/engine.h \
	proxy/cluster/lookout.h
else
libproxy_a_SOURCES += proxy/cluster/absent.c
endif
