noinst_LIBRARIES += libmeta.a
libmeta_a_SOURCES = \
	proxy/meta/access_stage.c proxy/meta/access_stage.h \
	proxy/meta/meta.c proxy/meta/meta.h \
	proxy/meta/meta_background.c proxy/meta/meta_background.h \
	proxy/meta/meta_stage.c proxy/meta/meta_stage.h
