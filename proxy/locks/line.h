/*
 * The connection to the NAS's lock manager over one link, which is found through rpcbind and made
 * again whenever it breaks. It is never under TLS. Main thread.
 */
#ifndef PROXY_LOCKS_LINE_H
#define PROXY_LOCKS_LINE_H

#include "proxy/link/channel.h"

struct line {
	/* Set by the owner; the rest starts as zeros. */
	struct event_base *base;
	struct endpoints endpoints;
	void (*changed)(struct line *line); /* `ready` has */

	bool ready;
	struct errmsg trouble; /* why it last was not */

	struct nas_conn *channel;
	struct call call;
	struct rpc_task exchange;
	int64_t begun_at, next_try, back_off;
	_Atomic int64_t heard_at;
};

/* Connects if it is time to, and gives up on a lock manager that is silent. `port` may be auto. */
void line_tend(struct line *line, unsigned port, int64_t now);

/* Gives the calls in flight back. */
void line_hang_up(struct line *line, const char *reason);

/* Only while it is ready. */
void line_send(struct line *line, struct rpc_task *exchange);

#endif
