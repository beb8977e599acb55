noinst_LIBRARIES += libexport.a
libexport_a_SOURCES = \
	proxy/export/export.h \
	proxy/export/monitor.c proxy/export/monitor.h \
	proxy/export/registry.c proxy/export/registry.h
