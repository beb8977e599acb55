/* Our entries in this host's rpcbind. These calls wait for it, so no event loop may make them. */
#ifndef PROXY_FRONT_RPCBIND_H
#define PROXY_FRONT_RPCBIND_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/lib/workqueue.h"

enum rpcbind_status {
	RPCBIND_REGISTERED,
	RPCBIND_NOT_RUNNING,
	RPCBIND_OTHER_SERVER,
	RPCBIND_REFUSED,
};

struct rpcbind_registration {
	/* Set by the owner, which must keep the advertiser until the jobs have finished. */
	unsigned port;
	bool ipv6;
	struct workqueue *workqueue;
	void (*first_attempt_done)(struct rpcbind_registration *registration);

	enum rpcbind_status status; /* the last outcome */

	enum rpcbind_status attempt_status;
	bool busy, attempted, stopped;
	int64_t next_attempt_at;
};

void rpcbind_tick(struct rpcbind_registration *registration, int64_t now);

/* Adds a last job, which removes our entries. */
void rpcbind_stop(struct rpcbind_registration *registration);

const char *rpcbind_status_text(enum rpcbind_status status);

#endif
