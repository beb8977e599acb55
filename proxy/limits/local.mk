noinst_LIBRARIES += liblimits.a
liblimits_a_SOURCES = \
	proxy/limits/classifier.c proxy/limits/classifier.h \
	proxy/limits/limits.c proxy/limits/limits.h \
	proxy/limits/limits_stage.c proxy/limits/limits_stage.h \
	proxy/limits/mutation_order.c proxy/limits/mutation_order.h \
	proxy/limits/rate_limiter.c proxy/limits/rate_limiter.h \
	proxy/limits/scheduler.c proxy/limits/scheduler.h
