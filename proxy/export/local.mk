noinst_LIBRARIES += libexport.a
libexport_a_SOURCES = \
	proxy/export/export.h \
	proxy/export/monitor.c proxy/export/monitor.h \
	proxy/export/monitor_identity.c \
	proxy/export/monitor_internal.h \
	proxy/export/monitor_link.c \
	proxy/export/registry.c proxy/export/registry.h
