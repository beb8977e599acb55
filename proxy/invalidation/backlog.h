/*
 * The queue of invalidation events that wait to be published, oldest first. An event that is
 * already queued is merged into that one. Any thread may call these functions; the backlog has its
 * own lock.
 */
#ifndef PROXY_INVALIDATION_BACKLOG_H
#define PROXY_INVALIDATION_BACKLOG_H

#include "proxy/invalidation/inval_event.h"

/* Further events are dropped, and the publisher then asks all hosts for a full recheck. */
#define BACKLOG_MAX 16384

struct backlog;

/* Running totals of events. The number of events in the queue is added - taken. */
struct backlog_counts {
	uint64_t added, taken;
	uint64_t dropped; /* because the queue was full */
};

struct backlog *backlog_new(void);
void backlog_free(struct backlog *backlog);

void backlog_add(struct backlog *backlog, const struct inval_event *event);

/* Returns false once so many events wait that optional ones should not be added. */
bool backlog_has_room(struct backlog *backlog);

/* Removes the oldest event, or returns false if there is none. */
bool backlog_take(struct backlog *backlog, struct inval_event *event);

struct backlog_counts backlog_counts(struct backlog *backlog);

#endif
