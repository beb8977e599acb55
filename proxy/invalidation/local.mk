libproxy_a_SOURCES += \
	proxy/invalidation/backlog.c proxy/invalidation/backlog.h \
	proxy/invalidation/bookmarks.c proxy/invalidation/bookmarks.h \
	proxy/invalidation/broadcast.h \
	proxy/invalidation/effects.c proxy/invalidation/effects.h \
	proxy/invalidation/invalidation.h \
	proxy/invalidation/news.c proxy/invalidation/news.h \
	proxy/invalidation/position.c proxy/invalidation/position.h \
	proxy/invalidation/stage.c proxy/invalidation/stage.h

if HAVE_HIREDIS
libproxy_a_SOURCES += \
	proxy/invalidation/broadcast.c \
	proxy/invalidation/feed.c proxy/invalidation/feed.h \
	proxy/invalidation/follower.c proxy/invalidation/follower.h \
	proxy/invalidation/invalidation.c \
	proxy/invalidation/publisher.c proxy/invalidation/publisher.h \
	proxy/invalidation/stream.c proxy/invalidation/stream.h
else
libproxy_a_SOURCES += proxy/invalidation/absent.c
endif
