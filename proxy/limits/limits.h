/*
 * Enforces the [limit] sections, which limits.md describes. The stage holds each call until the
 * scheduler lets it go. It lies below the caches, so hits are free, and what a cache fetches is
 * charged to the user who caused it.
 *
 * All workers share one scheduler under one lock. Any worker may find that a call of another worker
 * is due, and then wakes that worker. Only the main thread may call these functions, unless a
 * comment says otherwise.
 */
#ifndef PROXY_LIMITS_LIMITS_H
#define PROXY_LIMITS_LIMITS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/lib/mailbox.h"
#include "proxy/link/link.h"

struct limits;

/* Neither keeps a pointer into `config`. limits_update() needs all workers to be paused. */
struct limits *limits_new(const struct config *config, const struct mem_budget *budget);
void limits_update(struct limits *limits, const struct config *config);

/* All stages must have been destroyed. */
void limits_free(struct limits *limits);

/* Creates one worker's stage for the export that has `links`. */
struct stage *limits_add_stage(struct limits *limits, const struct linkset *links,
			       struct event_base *base, struct mailbox *mailbox,
			       struct stage *next);

/*
 * Returns scheduler_max_rate() for `caller`, or CONFIG_UNLIMITED if `limits` is NULL. Any worker
 * may call this.
 */
uint64_t limits_max_rate(const struct limits *limits, const struct credential *caller,
			 uint32_t call_size);

/* Returns the `limits` array of the status. */
json_t *limits_report(struct limits *limits);

#endif
