libproxy_a_SOURCES += \
	proxy/view/atlas.c proxy/view/atlas.h \
	proxy/view/helm.c proxy/view/helm.h \
	proxy/view/regions.c proxy/view/regions.h \
	proxy/view/report.c proxy/view/report.h \
	proxy/view/view.c proxy/view/view.h
