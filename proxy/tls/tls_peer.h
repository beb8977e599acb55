/*
 * Verifies the NAS's certificate as RFC 9289 section 5.2.1 requires, and explains a failure in
 * terms of the conf file. Call these functions on the thread that owns the SSL object.
 */
#ifndef PROXY_TLS_TLS_PEER_H
#define PROXY_TLS_TLS_PEER_H

#include <openssl/types.h>
#include <stdbool.h>

#include "proxy/lib/errmsg.h"

#define TLS_NAME_SIZE 256

/* The TLS settings for the connections of one link. */
struct tls_peer {
	SSL_CTX *context;         /* NULL if TLS is off; each session takes its own reference */
	char name[TLS_NAME_SIZE]; /* the expected host name or address */
	bool alpn_optional;       /* accept a server that selects no ALPN protocol */
};

/* Sets the host name or address that the server's certificate must match. Redis uses this too. */
void tls_peer_set_name(SSL *ssl, const char *name);

/*
 * Makes the handshake fail unless the certificate is trusted and matches `name` without wildcards.
 * The reason for a failure goes into `refusal`, which must stay valid as long as `ssl`.
 */
void tls_peer_set_verify(SSL *ssl, const char *name, struct errmsg *refusal);

/*
 * Returns what to append to the message that the NAS has answered NFS3ERR_ACCES for an export's
 * root, which is all that Linux's nfsd says to a connection that the export's xprtsec rules out.
 */
const char *tls_peer_access_advice(const struct tls_peer *peer);

#endif
