noinst_LIBRARIES += librouter.a
librouter_a_SOURCES = \
	proxy/router/coherence.c proxy/router/coherence.h \
	proxy/router/hedge.c proxy/router/hedge.h \
	proxy/router/history.c proxy/router/history.h \
	proxy/router/history_update.c proxy/router/history_update.h \
	proxy/router/link_select.c proxy/router/link_select.h \
	proxy/router/node_latency.c proxy/router/node_latency.h \
	proxy/router/node_select.c proxy/router/node_select.h \
	proxy/router/recheck_stage.c proxy/router/recheck_stage.h \
	proxy/router/router.c proxy/router/router.h \
	proxy/router/routing_view.c proxy/router/routing_view.h \
	proxy/router/slice_stage.c proxy/router/slice_stage.h \
	proxy/router/subtree_map.c proxy/router/subtree_map.h \
	proxy/router/witness.c proxy/router/witness.h
