/* The stage of limits.h. Each stage runs on its worker's thread. */
#ifndef PROXY_LIMITS_LIMITS_STAGE_H
#define PROXY_LIMITS_LIMITS_STAGE_H

#include "proxy/limits/limits.h"
#include "proxy/limits/mutation_order.h"
#include "proxy/limits/scheduler.h"

struct limits {
	bool enabled;
	const struct mem_budget *budget;
	const struct linkset *exports[CONFIG_MAX_EXPORTS]; /* indexed by export_index */

	pthread_mutex_t lock; /* protects the fields below, and each stage's lists of calls */
	struct scheduler *scheduler;
	struct mutation_order order;   /* mutations that had to wait, until their replies */
	atomic_bool has_ordered_calls; /* may stay true after a reload removes all limits */
};

struct stage *limits_stage_new(struct limits *limits, size_t export_index, struct event_base *base,
			       struct stage *next);

#endif
