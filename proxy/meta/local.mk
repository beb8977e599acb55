noinst_LIBRARIES += libmeta.a
libmeta_a_SOURCES = \
	proxy/meta/import_prep.c proxy/meta/import_prep.h \
	proxy/meta/meta.c proxy/meta/meta.h \
	proxy/meta/meta_stage.c proxy/meta/meta_stage.h
