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
	proxy/cluster/recall.c \
	proxy/cluster/room.c proxy/cluster/room.h \
	proxy/cluster/tier.c \
	proxy/cluster/window.c proxy/cluster/window.h \
	proxy/cluster/words.h \
	proxy/cluster/client.c \
	proxy/cluster/cluster.c \
	proxy/cluster/engine.h \
	proxy/cluster/frame.c proxy/cluster/frame.h \
	proxy/cluster/lookout.c proxy/cluster/lookout.h \
	proxy/cluster/nodes.c proxy/cluster/nodes.h \
	proxy/cluster/replies.c proxy/cluster/replies.h \
	proxy/cluster/sentry.c proxy/cluster/sentry.h \
	proxy/cluster/transport.c proxy/cluster/transport.h \
	proxy/cluster/survey.c proxy/cluster/survey.h \
	proxy/cluster/wire.c proxy/cluster/wire.h
else
libproxy_a_SOURCES += proxy/cluster/absent.c
endif
