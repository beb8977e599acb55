/*
 * One connection to a node of the engine, on one event loop: it logs in, pipelines commands and
 * times them. Time is counted in beats of a timer, so that a stall of our own loop is one beat and
 * not the engine's fault.
 */
#ifndef PROXY_CLUSTER_WIRE_H
#define PROXY_CLUSTER_WIRE_H

#include <event2/event.h>
#include <hiredis/hiredis.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "proxy/cluster/keys.h"

#define WIRE_BEATS 10 /* to a timeout */

enum trouble {
	TROUBLE_NONE,
	TROUBLE_UNTRIED,
	TROUBLE_DOWN,
	TROUBLE_SLOW,
	TROUBLE_LOGIN,
	TROUBLE_TLS,
	TROUBLE_UNFIT, /* it answers, but cannot serve */
};

struct wire_terms {
	char user[CONFIG_HOST_SIZE], tls_name[CONFIG_HOST_SIZE]; /* each may be empty */
	struct cluster_keys keys;
	int64_t timeout;
};

struct wire_order {
	TAILQ_ENTRY(wire_order) entry;
	char *bytes;
	size_t size;
	int64_t patience; /* on top of the timeout; it begins once the order is the first */
	unsigned age;     /* in beats, over all wires that it has been on */

	/* Gives the order back. The reply is NULL if the wire has ended. */
	void (*answered)(struct wire_order *order, const redisReply *reply);

	/* Unless NULL, it is told of each beat from twice the timeout on, and stays queued. */
	void (*overdue)(struct wire_order *order);
};

/* Called once, before the orders come back. `busy` says whether there were any. */
typedef void wire_failed(void *context, enum trouble trouble, const char *reason, bool busy);

void wire_order_format(struct wire_order *order, const struct iovec *words, size_t count);
void wire_order_clear(struct wire_order *order);

/* No callback runs within a call but wire_free(), which none of them may call in turn. */

/* The terms must outlast it. `host` is what the node is known as. */
struct wire *wire_new(struct event_base *base, const struct wire_terms *terms,
		      const union address *address, const char *host, wire_failed *failed,
		      void *context);
void wire_free(struct wire *wire);

/* The wire must not have failed. */
void wire_send(struct wire *wire, struct wire_order *order);

bool wire_is_idle(const struct wire *wire);

/* Whether its first order has waited for a timeout, so that another would hardly be in time. */
bool wire_is_behind(const struct wire *wire);

#endif
