/* The stage that puts every mutation's effects in the backlog. Its worker's thread. */
#ifndef PROXY_INVALIDATION_STAGE_H
#define PROXY_INVALIDATION_STAGE_H

#include <pthread.h>

#include "proxy/base/request.h"
#include "proxy/invalidation/backlog.h"

/* What the stages of one export share. */
struct newsroom {
	struct backlog *backlog;

	/* While it is above 0, the directories in which a refresh looks up names are news. */
	_Atomic unsigned refreshes;

	pthread_mutex_t lock;
	LIST_HEAD(, story) naming; /* the mutations in flight that have a name */
};

void newsroom_init(struct newsroom *newsroom);
void newsroom_clear(struct newsroom *newsroom);

struct stage *news_stage_new(struct newsroom *newsroom, struct stage *next);

#endif
