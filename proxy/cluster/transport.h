/* The bytes to and from a node of the engine, in plain text or under TLS. It never waits. */
#ifndef PROXY_CLUSTER_TRANSPORT_H
#define PROXY_CLUSTER_TRANSPORT_H

#include <openssl/types.h>
#include <sys/uio.h>

#include "proxy/config/address.h"
#include "proxy/link/reason.h"

struct transport {
	int fd; /* or -1 */
	SSL *ssl;
	bool heard;       /* the node has sent something of its own */
	bool wants_write; /* the last call is to be made again once the socket has room */

	/* Once a call has returned -1. */
	struct errmsg failure;
	bool untrusted; /* one side has refused the other's certificate */
};

/* `tls` may be NULL. `name` is what the certificate must be for. */
int transport_open(struct transport *transport, const union address *address, SSL_CTX *tls,
		   const char *name);
void transport_close(struct transport *transport);

/* These return a count of bytes, 0 for none yet, or -1. The first write shakes hands. */
ssize_t transport_write(struct transport *transport, struct iovec *parts, size_t count);
ssize_t transport_read(struct transport *transport, void *bytes, size_t size);

bool transport_is_connected(const struct transport *transport);

/* Whether bytes wait that the socket will not tell of. */
bool transport_has_more(const struct transport *transport);

#endif
