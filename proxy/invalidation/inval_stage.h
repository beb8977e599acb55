/* The stage that puts every mutation's effects in the backlog. Its worker's thread. */
#ifndef PROXY_INVALIDATION_INVAL_STAGE_H
#define PROXY_INVALIDATION_INVAL_STAGE_H

#include <pthread.h>

#include "proxy/core/request.h"
#include "proxy/invalidation/backlog.h"

/* What the stages of one export share. */
struct inval_shared {
	struct backlog *backlog;

	/* While it is above 0, the directories in which a refresh looks up names are news. */
	_Atomic unsigned refreshes;

	pthread_mutex_t lock;
	LIST_HEAD(, inval_mutation) named_mutations; /* the mutations in flight that have a name */
};

void inval_shared_init(struct inval_shared *shared);
void inval_shared_clear(struct inval_shared *shared);

struct stage *inval_stage_new(struct inval_shared *shared, struct stage *next);

#endif
