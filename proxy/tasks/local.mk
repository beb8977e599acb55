libproxy_a_SOURCES += \
	proxy/tasks/crawl.c proxy/tasks/crawl.h \
	proxy/tasks/drop.c \
	proxy/tasks/fill.c proxy/tasks/item.h proxy/tasks/visit.c \
	proxy/tasks/order.c proxy/tasks/order.h \
	proxy/tasks/pins.c proxy/tasks/ticket.h proxy/tasks/warming.c \
	proxy/tasks/prefetch.c proxy/tasks/prefetch.h \
	proxy/tasks/refreshing.c \
	proxy/tasks/run.c proxy/tasks/run.h \
	proxy/tasks/sharing.c \
	proxy/tasks/task.h \
	proxy/tasks/tasks.c proxy/tasks/tasks.h \
	proxy/tasks/warmup.c proxy/tasks/warmup.h
