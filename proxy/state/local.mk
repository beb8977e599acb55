noinst_LIBRARIES += libstate.a
libstate_a_SOURCES = \
	proxy/state/drained.c proxy/state/drained.h \
	proxy/state/export_record.c proxy/state/export_record.h \
	proxy/state/mounted_paths.c proxy/state/mounted_paths.h \
	proxy/state/server_set.c proxy/state/server_set.h
