/* The news that waits to be published, oldest first and each piece once. Any thread. */
#ifndef PROXY_INVALIDATION_BACKLOG_H
#define PROXY_INVALIDATION_BACKLOG_H

#include "proxy/invalidation/inval_event.h"

#define BACKLOG_MAX 16384

struct backlog;

/* Pieces of news, ever. Those that are added and not taken are waiting. */
struct backlog_counts {
	uint64_t added, taken;
	uint64_t dropped; /* for lack of room */
};

struct backlog *backlog_new(void);
void backlog_free(struct backlog *backlog);

void backlog_add(struct backlog *backlog, const struct inval_event *event);

/* Moves as much into the bulletin as fits. */
void backlog_take(struct backlog *backlog, struct inval_batch *batch);

struct backlog_counts backlog_counts(struct backlog *backlog);

#endif
