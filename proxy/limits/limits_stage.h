/*
 * The stage that holds calls until the schedule lets them go. It lies below the caches, so hits are
 * free, and what those fetch counts against whoever caused it. For proxy/limits/ only. Its worker's
 * thread, though any worker may find that a call's turn has come, and wake that one.
 */
#ifndef PROXY_LIMITS_LIMITS_STAGE_H
#define PROXY_LIMITS_LIMITS_STAGE_H

#include "proxy/limits/limits.h"
#include "proxy/limits/mutation_order.h"
#include "proxy/limits/scheduler.h"

struct limits {
	bool enabled;
	const struct mem_budget *budget;
	const struct linkset *exports[CONFIG_MAX_EXPORTS]; /* in the schedule's order */

	pthread_mutex_t lock; /* over the schedule, the order, and each stage's lists */
	struct scheduler *scheduler;
	struct mutation_order order;   /* changes that have had to wait, until their replies */
	atomic_bool has_ordered_calls; /* may outlast the limits, after a reload */
};

struct stage *limits_stage_new(struct limits *limits, size_t export_index, struct event_base *base,
			       struct stage *next);

#endif
