/*
 * Keeps our NFS and MOUNT programs registered with this host's rpcbind, which may start or restart
 * at any time. If rpcbind lists another NFS server, nothing is registered. The blocking calls run
 * on a workqueue. Only the main thread may call these functions.
 */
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
	/* The owner sets these, and must keep the struct until the workqueue has finished. */
	unsigned port;
	bool ipv6;
	struct workqueue *workqueue;
	void (*first_attempt_done)(struct rpcbind_registration *registration);

	enum rpcbind_status status; /* the result of the latest finished attempt */

	enum rpcbind_status attempt_status;
	bool busy, attempted, stopped;
	int64_t next_attempt_at;
};

/* Starts an attempt to register, if one is due. */
void rpcbind_tick(struct rpcbind_registration *registration, int64_t now);

/* Queues a last work item, which removes our entries and leaves those of other servers alone. */
void rpcbind_stop(struct rpcbind_registration *registration);

const char *rpcbind_status_text(enum rpcbind_status status);

#endif
