libproxy_a_SOURCES += \
	proxy/trace/event.c proxy/trace/event.h \
	proxy/trace/filter.c proxy/trace/filter.h \
	proxy/trace/listener.c proxy/trace/listener.h \
	proxy/trace/locator.c proxy/trace/locator.h \
	proxy/trace/profile.c proxy/trace/profile.h \
	proxy/trace/ranking.c proxy/trace/ranking.h \
	proxy/trace/sightings.c proxy/trace/sightings.h \
	proxy/trace/slow.c proxy/trace/slow.h \
	proxy/trace/tap.c proxy/trace/tap.h \
	proxy/trace/tracer.c proxy/trace/tracer.h
