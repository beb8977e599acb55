libcli_a_SOURCES += \
	proxy/watch/canvas.c proxy/watch/canvas.h \
	proxy/watch/dashboard.c proxy/watch/dashboard.h \
	proxy/watch/recent.c proxy/watch/recent.h \
	proxy/watch/terminal.c proxy/watch/terminal.h \
	proxy/watch/watch.c
