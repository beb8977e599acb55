libproxy_a_SOURCES += \
	proxy/metrics/census.c proxy/metrics/census.h \
	proxy/metrics/counter.h \
	proxy/metrics/figures.c proxy/metrics/figures.h \
	proxy/metrics/histogram.c proxy/metrics/histogram.h \
	proxy/metrics/process.c proxy/metrics/process.h
