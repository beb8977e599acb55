/*
 * Counts the clients' calls, their errors, bytes and latencies, by export and by user. Each worker
 * writes only its own worker_stats, which shares no cache line with another's. All functions but
 * call_stats_record() and call_stats_record_stray() are for the main thread, which adds the
 * workers' counts up.
 */
#ifndef PROXY_CORE_CALL_STATS_H
#define PROXY_CORE_CALL_STATS_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/core/request.h"

struct worker_stats;

/* A zeroed struct has no workers. */
struct call_stats {
	struct worker_stats *workers[CONFIG_MAX_THREADS];
	unsigned count;
};

/* The result is valid until call_stats_clear(). */
struct worker_stats *call_stats_add_worker(struct call_stats *stats);
void call_stats_clear(struct call_stats *stats);

/* Counts a call that has its reply. `began_at` is 0 for a refused call, which is not timed. */
void call_stats_record(struct worker_stats *worker, size_t export, const struct request *request,
		       int64_t began_at, int64_t now);

/* Counts a call whose handle belongs to no export. */
void call_stats_record_stray(struct worker_stats *worker);

/* Returns how many calls the clients have made to an export. */
uint64_t call_stats_count(const struct call_stats *stats, size_t export);

/* These add members to an export's object in the status report, and to the report itself. */
void call_stats_report_export(const struct call_stats *stats, size_t export, json_t *json);
void call_stats_report(const struct call_stats *stats, json_t *json);

#endif
