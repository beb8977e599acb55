/*
 * RPC-with-TLS (RFC 9289) on one non-blocking socket: STARTTLS, the handshake, and then the bytes.
 * One thread to a session.
 */
#ifndef PROXY_TLS_TLS_SESSION_H
#define PROXY_TLS_TLS_SESSION_H

#include <stdint.h>
#include <sys/uio.h>

#include "nfs/call.h"
#include "proxy/tls/tls_peer.h"

struct tls_session;

enum tls_result {
	TLS_DONE,
	TLS_WANTS_READ, /* for these two, call again with the same arguments once the socket can */
	TLS_WANTS_WRITE,
	TLS_LOST,    /* the connection broke; after these two, it can only be freed */
	TLS_REFUSED, /* one side will not have the other, and another try would fare no better */
};

/* The socket stays the caller's, and may still be connecting. `xid` is for STARTTLS. */
struct tls_session *tls_session_new(const struct tls_peer *peer, int fd, uint32_t xid);

/* Sends the closure alert, unless the session has failed or awaits a flush. */
void tls_session_free(struct tls_session *session);

/* Until this is done, nothing may be read or written. */
enum tls_result tls_session_handshake(struct tls_session *session);

/* A refusal of our own certificate comes only here, as TLS 1.3 does not wait for the verdict. */
enum tls_result tls_session_read(struct tls_session *session, struct iovec space, size_t *size);

/* Whether it has taken bytes from the socket that are yet to be read. */
bool tls_session_has_pending(const struct tls_session *session);

/*
 * Encodes a call for the next tls_session_flush(). Calls may be queued before a flush begins and
 * again once it is done, but not in between. A WRITE must be the last call before a flush, and its
 * data must stay valid until that flush is done. Returns false if the call cannot be encoded.
 */
bool tls_session_queue_call(struct tls_session *session, const struct call *call, uint32_t xid);

/* Done once all is with the kernel. Until then, the NAS cannot decrypt the last byte. */
enum tls_result tls_session_flush(struct tls_session *session);

/* Why it was lost or refused. The doctor knows a refusal by the "TLS:" at its start. */
const char *tls_session_errmsg(const struct tls_session *session);

#endif
