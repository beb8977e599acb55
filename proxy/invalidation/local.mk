noinst_LIBRARIES += libinvalidation.a
libinvalidation_a_SOURCES = \
	proxy/invalidation/backlog.c proxy/invalidation/backlog.h \
	proxy/invalidation/change_history.c proxy/invalidation/change_history.h \
	proxy/invalidation/change_history_feed.h \
	proxy/invalidation/cluster_refresh.h \
	proxy/invalidation/ctime_range.h \
	proxy/invalidation/inval_effects.c proxy/invalidation/inval_effects.h \
	proxy/invalidation/inval_event.c proxy/invalidation/inval_event.h \
	proxy/invalidation/inval_stage.c proxy/invalidation/inval_stage.h \
	proxy/invalidation/inval_state.c proxy/invalidation/inval_state.h \
	proxy/invalidation/invalidation.h \
	proxy/invalidation/lease.c proxy/invalidation/lease.h \
	proxy/invalidation/lease_watch.c proxy/invalidation/lease_watch.h \
	proxy/invalidation/stream_pos.c proxy/invalidation/stream_pos.h

if HAVE_HIREDIS
libinvalidation_a_SOURCES += \
	proxy/invalidation/cluster_refresh.c \
	proxy/invalidation/inval_apply.c proxy/invalidation/inval_apply.h \
	proxy/invalidation/inval_export.c proxy/invalidation/inval_export.h \
	proxy/invalidation/inval_stream.c proxy/invalidation/inval_stream.h \
	proxy/invalidation/invalidation.c \
	proxy/invalidation/lookback.c proxy/invalidation/lookback.h \
	proxy/invalidation/publisher.c proxy/invalidation/publisher.h \
	proxy/invalidation/subscriber.c proxy/invalidation/subscriber.h
else
libinvalidation_a_SOURCES += proxy/invalidation/invalidation_stub.c
endif
