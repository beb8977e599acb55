noinst_LIBRARIES += libcore.a
libcore_a_SOURCES = \
	proxy/core/call_stats.c proxy/core/call_stats.h \
	proxy/core/contention.c proxy/core/contention.h \
	proxy/core/footprint.c proxy/core/footprint.h \
	proxy/core/identity.c proxy/core/identity.h \
	proxy/core/inflight.c proxy/core/inflight.h \
	proxy/core/mem_budget.c proxy/core/mem_budget.h \
	proxy/core/meta_clock.c proxy/core/meta_clock.h \
	proxy/core/request.c proxy/core/request.h \
	proxy/core/retransmit.h \
	proxy/core/trace_event.c proxy/core/trace_event.h \
	proxy/core/trace_ring.c proxy/core/trace_ring.h \
	proxy/core/waitq.c proxy/core/waitq.h
