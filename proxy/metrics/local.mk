libproxy_a_SOURCES += \
	proxy/metrics/census.c proxy/metrics/census.h \
	proxy/metrics/counter.h \
	proxy/metrics/exposition.c proxy/metrics/exposition.h \
	proxy/metrics/families.c proxy/metrics/families.h \
	proxy/metrics/figures.c proxy/metrics/figures.h \
	proxy/metrics/guests.c proxy/metrics/guests.h \
	proxy/metrics/histogram.c proxy/metrics/histogram.h \
	proxy/metrics/metrics.c proxy/metrics/metrics.h \
	proxy/metrics/pages.c proxy/metrics/pages.h \
	proxy/metrics/process.c proxy/metrics/process.h
