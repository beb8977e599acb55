noinst_LIBRARIES += libadmin.a
libadmin_a_SOURCES = \
	proxy/admin/status_report.c proxy/admin/status_report.h \
	proxy/admin/view_report.c proxy/admin/view_report.h
