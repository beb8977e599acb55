/* What the NAS's certificate must show (RFC 9289 section 5.2.1). One thread to a connection. */
#ifndef PROXY_TLS_TLS_PEER_H
#define PROXY_TLS_TLS_PEER_H

#include <openssl/types.h>
#include <stdbool.h>

#include "proxy/lib/errmsg.h"

#define TLS_NAME_SIZE 256

struct tls_peer {
	SSL_CTX *context;         /* NULL for no TLS; a session takes its own reference */
	char name[TLS_NAME_SIZE]; /* a host name or an address */
	bool alpn_optional;       /* it may confirm no protocol at all */
};

/* Sets the host name or address that any server's certificate must be for. */
void tls_peer_set_name(SSL *ssl, const char *name);

/*
 * Has the handshake fail unless the certificate is trusted and is for that name, and then say why
 * in *refusal, which must last as long as the connection.
 */
void tls_peer_set_verify(SSL *ssl, const char *name, struct errmsg *refusal);

#endif
