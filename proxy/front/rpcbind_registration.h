/* Keeps us listed in rpcbind, which may start or restart at any time. Main thread. */
#ifndef PROXY_FRONT_RPCBIND_REGISTRATION_H
#define PROXY_FRONT_RPCBIND_REGISTRATION_H

#include "proxy/front/rpcbind.h"
#include "proxy/lib/workqueue.h"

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

#endif
