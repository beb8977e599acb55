/* The [limit] sections at work: what all workers share of them. Main thread, unless it says so. */
#ifndef PROXY_LIMITS_LIMITS_H
#define PROXY_LIMITS_LIMITS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/link/link.h"

struct limits;

/* Neither keeps a pointer into the config. An update needs all workers to be paused. */
struct limits *limits_new(const struct config *config, const struct mem_budget *budget);
void limits_update(struct limits *limits, const struct config *config);

/* After all its stages. */
void limits_free(struct limits *limits);

/* One worker's stage for the export that has these links. */
struct stage *limits_add_stage(struct limits *limits, const struct linkset *links,
			       struct event_base *base, struct stage *next);

/* As scheduler_max_rate(). `limits` may be NULL, for none. Any worker. */
uint64_t limits_max_rate(const struct limits *limits, const struct credential *caller,
			 uint32_t call_size);

/* The `limits` of the status. */
json_t *limits_report(struct limits *limits);

#endif
