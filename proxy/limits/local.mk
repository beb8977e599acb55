noinst_LIBRARIES += liblimits.a
liblimits_a_SOURCES = \
	proxy/limits/classifier.c proxy/limits/classifier.h \
	proxy/limits/limits.c proxy/limits/limits.h \
	proxy/limits/scheduler.c proxy/limits/scheduler.h
