/*
 * What clients have asked and how they were answered. Each worker writes a sheet of its own, which
 * shares no cache line with another's. All else is for the main thread, which adds the sheets up.
 */
#ifndef PROXY_CORE_CALL_STATS_H
#define PROXY_CORE_CALL_STATS_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/core/request.h"

struct worker_stats;

/* All zeros has no sheets. */
struct call_stats {
	struct worker_stats *workers[CONFIG_MAX_THREADS];
	unsigned count;
};

/* The sheet lasts until call_stats_clear(). */
struct worker_stats *call_stats_add_worker(struct call_stats *stats);
void call_stats_clear(struct call_stats *stats);

/* Counts a call that has its reply. `began_at` is 0 for one that was refused, and is not timed. */
void call_stats_record(struct worker_stats *worker, size_t export, const struct request *request,
		       int64_t began_at, int64_t now);

/* Counts a call whose handle is of no export. */
void call_stats_record_stray(struct worker_stats *worker);

/* These add their members to an export of the status report, and to its top level. */
void call_stats_report_export(const struct call_stats *stats, size_t export, json_t *json);
void call_stats_report(const struct call_stats *stats, json_t *json);

#endif
