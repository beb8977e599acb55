/* Keeps us listed in rpcbind, which may start or restart at any time. Main thread. */
#ifndef PROXY_FRONT_ADVERTISER_H
#define PROXY_FRONT_ADVERTISER_H

#include "proxy/base/jobs.h"
#include "proxy/front/rpcbind.h"

struct advertiser {
	/* Set by the owner, which must keep the advertiser until the jobs have finished. */
	unsigned port;
	bool ipv6;
	struct jobs *jobs;
	void (*tried_once)(struct advertiser *advertiser);

	enum registration registration; /* the last outcome */

	enum registration outcome;
	bool busy, tried, stopped;
	int64_t due;
};

void advertiser_tick(struct advertiser *advertiser, int64_t now);

/* Adds a last job, which removes our entries. */
void advertiser_stop(struct advertiser *advertiser);

#endif
