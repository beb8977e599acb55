/*
 * One connection to a key-value server, Redis or memcached, plain or under TLS. It pipelines
 * requests and times them out, and leaves the format of the replies to a struct kv_protocol. Only
 * the thread of its event loop may use it. Callbacks run from that loop or from kv_conn_free(), and
 * must not call kv_conn_free().
 *
 * Timeouts are counted in ticks of a timer and not read from the clock. A stall of our own loop
 * therefore counts as one tick, and is not blamed on the server. The connection fails if the oldest
 * request makes no progress for one timeout, or is not fully answered within two.
 */
#ifndef PROXY_KV_KV_CONN_H
#define PROXY_KV_KV_CONN_H

#include <event2/event.h>
#include <openssl/types.h>
#include <sys/queue.h>

#include "proxy/kv/kv_health.h"
#include "proxy/lib/address.h"

#define KV_TICKS_PER_TIMEOUT 10

struct kv_conn;

/* A formatted command. The caller owns it, and lends it to a connection until its last reply. */
struct kv_request {
	TAILQ_ENTRY(kv_request) entry;
	char *bytes;
	size_t size;
	int64_t extra_timeout; /* added to the timeout once the request is the oldest */
	unsigned age_ticks;    /* summed over all connections that it was sent on */

	/* `reply` has the protocol's own type, and is NULL if the connection has closed. */
	void (*on_reply)(struct kv_request *request, const void *reply);

	/* If set, this is called on each tick after two timeouts. The request stays queued. */
	void (*on_overdue)(struct kv_request *request);
};

struct kv_protocol {
	/*
	 * Looks at the `*size` bytes that have arrived, which start with a reply. If that is
	 * complete, this passes it to kv_conn_deliver(), sets `*size` to its size and returns
	 * true. Otherwise it sets `*size` to the least size that the reply can have. It calls
	 * kv_conn_fail() for a reply that is malformed or too large.
	 */
	bool (*parse)(struct kv_conn *conn, void *state, char *bytes, size_t *size);
	void (*free_state)(void *state); /* may be NULL */
	const char *advice;              /* for a server that hangs up before its first reply */
};

/*
 * This is called once when the connection fails, before the pending requests get NULL replies.
 * `busy` says whether there are any.
 */
typedef void kv_conn_failed_fn(void *context, enum kv_state state, const char *errmsg, bool busy);

struct kv_conn_params {
	struct event_base *base;
	const union address *address;
	const int64_t *timeout; /* must outlive the connection, and may change */
	SSL_CTX *tls;           /* NULL for plain TCP */
	const char *tls_name;   /* that the server's certificate must have */
	const struct kv_protocol *protocol;
	void *protocol_state;
	kv_conn_failed_fn *on_failed;
	void *context;
};

struct kv_conn *kv_conn_new(const struct kv_conn_params *params);
void kv_conn_free(struct kv_conn *conn);

/* Queues `request`. The connection must not have failed. */
void kv_conn_send(struct kv_conn *conn, struct kv_request *request);

/* Gives `reply` to the oldest request, which gets further replies unless this is the `last`. */
void kv_conn_deliver(struct kv_conn *conn, const void *reply, bool last);

/* Closes the connection. If `errmsg` is NULL, the last error of the socket is reported. */
void kv_conn_fail(struct kv_conn *conn, enum kv_state state, const char *errmsg);

bool kv_conn_has_failed(const struct kv_conn *conn);
bool kv_conn_is_idle(const struct kv_conn *conn);

/* Returns whether the oldest request has waited a whole timeout, as a new one probably would. */
bool kv_conn_is_behind(const struct kv_conn *conn);

/*
 * A request stays in memory until its reply. This returns whether a client that has `queued` bytes
 * of requests on all its connections may add one of `size` bytes.
 */
bool kv_queue_has_room(size_t queued, size_t size);

#endif
