noinst_LIBRARIES += libmetrics.a
libmetrics_a_SOURCES = \
	proxy/metrics/metric_families.c proxy/metrics/metric_families.h \
	proxy/metrics/metrics.c proxy/metrics/metrics.h \
	proxy/metrics/prometheus.c proxy/metrics/prometheus.h
