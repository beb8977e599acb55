libproxy_a_SOURCES += \
	proxy/cluster/cluster.h \
	proxy/cluster/keys.c proxy/cluster/keys.h \
	proxy/cluster/seal.c proxy/cluster/seal.h

if HAVE_HIREDIS
libproxy_a_SOURCES += \
	proxy/cluster/cluster.c \
	proxy/cluster/engine.c proxy/cluster/engine.h \
	proxy/cluster/lookout.h
else
libproxy_a_SOURCES += proxy/cluster/absent.c
endif
