/*
 * One connection to a Redis node, plain or under TLS. It authenticates, pipelines requests and
 * times them out. Only the thread of its event loop may use it. Callbacks run from that loop or
 * from redis_conn_free(), and must not call redis_conn_free().
 *
 * Timeouts are counted in ticks of a timer and not read from the clock. A stall of our own loop
 * therefore counts as one tick, and is not blamed on Redis. The connection fails if the oldest
 * request makes no progress for one timeout, or is not fully answered within two.
 */
#ifndef PROXY_REDIS_REDIS_CONN_H
#define PROXY_REDIS_REDIS_CONN_H

#include <event2/event.h>
#include <hiredis/hiredis.h>
#include <sys/queue.h>

#include "proxy/lib/address.h"
#include "proxy/redis/redis_command.h"
#include "proxy/tls/cluster_keys.h"

#define REDIS_TICKS_PER_TIMEOUT 10

/* The `state` of a node in the status. Only REDIS_NODE_UP nodes get commands. */
enum redis_node_state {
	REDIS_NODE_UP,
	REDIS_NODE_CONNECTING,
	REDIS_NODE_DOWN,
	REDIS_NODE_SLOW,
	REDIS_NODE_REFUSED,
	REDIS_NODE_UNTRUSTED,
	REDIS_NODE_UNFIT, /* answers but cannot serve: loading, a replica, and so on */
};

struct redis_conn_options {
	char user[CONFIG_HOST_SIZE], tls_name[CONFIG_HOST_SIZE]; /* may be empty */
	char password[CLUSTER_PASSWORD_SIZE];                    /* empty to skip AUTH */
	SSL_CTX *tls;                                            /* NULL for plain TCP */
	int64_t timeout;
};

/* A formatted command. The caller owns it, and lends it to a connection until on_reply(). */
struct redis_request {
	TAILQ_ENTRY(redis_request) entry;
	char *bytes;
	size_t size;
	int64_t extra_timeout; /* added to the timeout once the request is the oldest */
	unsigned age_ticks;    /* summed over all connections that it was sent on */

	/* Returns the request to its owner. `reply` is NULL if the connection has closed. */
	void (*on_reply)(struct redis_request *request, const redisReply *reply);

	/* If set, this is called on each tick after two timeouts. The request stays queued. */
	void (*on_overdue)(struct redis_request *request);
};

/* Called once, before the pending requests get NULL replies. `busy` says if there are any. */
typedef void redis_conn_failed_fn(void *context, enum redis_node_state state, const char *errmsg,
				  bool busy);

/* Encodes `command` into request->bytes, which redis_request_clear() frees. */
void redis_request_format(struct redis_request *request, const struct redis_command *command);
void redis_request_clear(struct redis_request *request);

/*
 * `options` must outlive the connection. `host` is the name that the node's certificate must have,
 * unless options->tls_name is set.
 */
struct redis_conn *redis_conn_new(struct event_base *base, const struct redis_conn_options *options,
				  const union address *address, const char *host,
				  redis_conn_failed_fn *on_failed, void *context);
void redis_conn_free(struct redis_conn *conn);

/* Queues `request`. The connection must not have failed. */
void redis_conn_send(struct redis_conn *conn, struct redis_request *request);

bool redis_conn_is_idle(const struct redis_conn *conn);

/* Returns whether the oldest request has waited a whole timeout, as a new one probably would. */
bool redis_conn_is_behind(const struct redis_conn *conn);

#endif
