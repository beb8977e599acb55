libproxy_a_SOURCES += \
	proxy/limits/classes.c proxy/limits/classes.h \
	proxy/limits/company.c proxy/limits/company.h \
	proxy/limits/limits.c proxy/limits/limits.h \
	proxy/limits/order.c proxy/limits/order.h \
	proxy/limits/resource.c proxy/limits/resource.h \
	proxy/limits/schedule.c proxy/limits/schedule.h \
	proxy/limits/stage.c proxy/limits/stage.h
