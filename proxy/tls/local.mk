noinst_LIBRARIES += libtls.a
libtls_a_SOURCES = \
	proxy/tls/cluster_keys.c proxy/tls/cluster_keys.h \
	proxy/tls/starttls.c proxy/tls/starttls.h \
	proxy/tls/tls_context.c proxy/tls/tls_context.h \
	proxy/tls/tls_peer.c proxy/tls/tls_peer.h \
	proxy/tls/tls_session.c proxy/tls/tls_session.h
