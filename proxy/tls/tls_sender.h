/*
 * Writes calls to a TLS session. It stands in for the adapter, as libnfs sends only to a socket.
 * One thread to a sender.
 */
#ifndef PROXY_TLS_TLS_SENDER_H
#define PROXY_TLS_TLS_SENDER_H

#include "nfs/call.h"
#include "proxy/tls/tls_session.h"

/* All zeros is a sender with nothing to send. */
struct tls_sender {
	struct buffer *encoded;
	size_t size;
	struct iovec data;      /* of a large WRITE, which is encrypted from where it lies */
	unsigned parts_written; /* of the parts: what is encoded, the data, and its padding */
};

/*
 * Calls may be queued until the first flush, and again once one is done. A WRITE must be the last,
 * and its data must last until then. Returns false if the call cannot be encoded.
 */
bool tls_sender_queue(struct tls_sender *sender, const struct call *call, uint32_t xid);

enum tls_result tls_sender_flush(struct tls_sender *sender, struct tls_session *session);

void tls_sender_clear(struct tls_sender *sender);

#endif
