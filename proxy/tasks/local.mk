libproxy_a_SOURCES += \
	proxy/tasks/crawl.c proxy/tasks/crawl.h \
	proxy/tasks/order.c proxy/tasks/order.h \
	proxy/tasks/run.c proxy/tasks/run.h \
	proxy/tasks/task.h \
	proxy/tasks/tasks.c proxy/tasks/tasks.h
