libproxy_a_SOURCES += \
	proxy/tls/context.c proxy/tls/context.h \
	proxy/tls/keyring.c proxy/tls/keyring.h \
	proxy/tls/peer.c proxy/tls/peer.h \
	proxy/tls/sender.c proxy/tls/sender.h \
	proxy/tls/session.c proxy/tls/session.h \
	proxy/tls/starttls.c proxy/tls/starttls.h
