libproxy_a_SOURCES += \
	proxy/datasets/catalog.c proxy/datasets/catalog.h \
	proxy/datasets/format.c proxy/datasets/format.h \
	proxy/datasets/store.c proxy/datasets/store.h \
	proxy/datasets/tag.h
