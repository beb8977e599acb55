/*
 * One connection to a node of the engine, on one event loop: it logs in, pipelines commands and
 * times them. Time is counted in beats of a timer, so that a stall of our own loop is one beat and
 * not the engine's fault.
 */
#ifndef PROXY_REDIS_REDIS_CONN_H
#define PROXY_REDIS_REDIS_CONN_H

#include <event2/event.h>
#include <hiredis/hiredis.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "proxy/tls/cluster_keys.h"

#define REDIS_TICKS_PER_TIMEOUT 10 /* to a timeout */

enum redis_node_state {
	REDIS_NODE_UP,
	REDIS_NODE_CONNECTING,
	REDIS_NODE_DOWN,
	REDIS_NODE_SLOW,
	REDIS_NODE_REFUSED,
	REDIS_NODE_UNTRUSTED,
	REDIS_NODE_UNFIT, /* it answers, but cannot serve */
};

struct redis_conn_options {
	char user[CONFIG_HOST_SIZE], tls_name[CONFIG_HOST_SIZE]; /* each may be empty */
	struct cluster_keys keys;
	int64_t timeout;
};

struct redis_request {
	TAILQ_ENTRY(redis_request) entry;
	char *bytes;
	size_t size;
	int64_t extra_timeout; /* on top of the timeout; it begins once the order is the first */
	unsigned age_ticks;    /* in beats, over all wires that it has been on */

	/* Gives the order back. The reply is NULL if the wire has ended. */
	void (*on_reply)(struct redis_request *request, const redisReply *reply);

	/* Unless NULL, it is told of each beat from twice the timeout on, and stays queued. */
	void (*on_overdue)(struct redis_request *request);
};

/* Called once, before the orders come back. `busy` says whether there were any. */
typedef void redis_conn_failed_fn(void *context, enum redis_node_state state, const char *errmsg,
				  bool busy);

void redis_request_format(struct redis_request *request, const struct iovec *args, size_t count);
void redis_request_clear(struct redis_request *request);

/* No callback runs within a call but redis_conn_free(), which none of them may call in turn. */

/* The terms must outlast it. `host` is what the node is known as. */
struct redis_conn *redis_conn_new(struct event_base *base, const struct redis_conn_options *options,
				  const union address *address, const char *host,
				  redis_conn_failed_fn *on_failed, void *context);
void redis_conn_free(struct redis_conn *conn);

/* The wire must not have failed. */
void redis_conn_send(struct redis_conn *conn, struct redis_request *request);

bool redis_conn_is_idle(const struct redis_conn *conn);

/* Whether its first order has waited for a timeout, so that another would hardly be in time. */
bool redis_conn_is_behind(const struct redis_conn *conn);

#endif
