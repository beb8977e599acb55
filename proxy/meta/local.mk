noinst_LIBRARIES += libmeta.a
libmeta_a_SOURCES = \
	proxy/meta/meta.c proxy/meta/meta.h \
	proxy/meta/meta_stage.c proxy/meta/meta_stage.h
