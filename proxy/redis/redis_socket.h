/* The bytes to and from a node of the engine, in plain text or under TLS. It never waits. */
#ifndef PROXY_REDIS_REDIS_SOCKET_H
#define PROXY_REDIS_REDIS_SOCKET_H

#include <openssl/types.h>
#include <sys/uio.h>

#include "proxy/lib/address.h"
#include "proxy/lib/errmsg.h"

struct redis_socket {
	int fd; /* or -1 */
	SSL *ssl;
	bool received_data; /* the node has sent something of its own */
	bool wants_write;   /* the last call is to be made again once the socket has room */

	/* Once a call has returned -1. */
	struct errmsg errmsg;
	bool cert_rejected; /* one side has refused the other's certificate */
};

/* `tls` may be NULL. `name` is what the certificate must be for. */
int redis_socket_open(struct redis_socket *sock, const union address *address, SSL_CTX *tls,
		      const char *name);
void redis_socket_close(struct redis_socket *sock);

/* These return a count of bytes, 0 for none yet, or -1. The first write shakes hands. */
ssize_t redis_socket_write(struct redis_socket *sock, struct iovec *iov, size_t count);
ssize_t redis_socket_read(struct redis_socket *sock, void *bytes, size_t size);

bool redis_socket_is_connected(const struct redis_socket *sock);

/* Whether bytes wait that the socket will not tell of. */
bool redis_socket_has_pending(const struct redis_socket *sock);

#endif
