/*
 * The stage that queues invalidation events for each mutation that passes through it, and shows
 * all replies to the lease watch. It never delays a call. Each stage runs on its worker's thread.
 */
#ifndef PROXY_INVALIDATION_INVAL_STAGE_H
#define PROXY_INVALIDATION_INVAL_STAGE_H

#include <pthread.h>

#include "proxy/core/request.h"
#include "proxy/invalidation/backlog.h"
#include "proxy/invalidation/lease_watch.h"

/* The state that the stages of one export share across workers. */
struct inval_shared {
	struct backlog *backlog;
	struct lease_watch *watch;
	struct change_history *history;

	/*
	 * The number of `refresh --cluster` commands that are running. While it is above 0, each
	 * directory in which a refresh looks up a name is invalidated too.
	 */
	_Atomic unsigned refreshes;

	pthread_mutex_t lock;
	LIST_HEAD(, inval_mutation) named_mutations; /* in flight; protected by `lock` */
};

/* `unchecked` is as for lease_watch_new(). */
void inval_shared_init(struct inval_shared *shared, struct ctime_range unchecked);
void inval_shared_clear(struct inval_shared *shared);

struct stage *inval_stage_new(struct inval_shared *shared, struct stage *next);

#endif
