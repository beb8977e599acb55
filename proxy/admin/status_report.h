/*
 * Builds the JSON reply to "status", whose fields nfsplus-status(1) describes. /metrics is made
 * from the same report; metric_families.h says how to add a counter to both. Main thread only.
 */
#ifndef PROXY_ADMIN_STATUS_REPORT_H
#define PROXY_ADMIN_STATUS_REPORT_H

#include <jansson.h>

#include "proxy/core/call_stats.h"
#include "proxy/core/mem_budget.h"
#include "proxy/export/monitor.h"
#include "proxy/locks/locks.h"
#include "proxy/tasks/tasks.h"

struct status_export {
	const struct monitor *monitor;
	struct unstable *unstable;
	struct file_names *file_names;
	struct coherence *coherence;
};

/* The parts of the daemon that the report describes. */
struct status_source {
	const struct active_config *active;
	struct status_export exports[CONFIG_MAX_EXPORTS];
	const struct mem_budget *budget;
	const struct call_stats *stats;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */
	const struct kernel_caches *kernel_caches;
	struct limits *limits;
	const struct locks *locks;
	const struct tasks *tasks;
	const struct rule_paths *rule_paths;
	int64_t started_at;
	bool with_paths; /* the reader may see the paths of files */
};

json_t *status_report(const struct status_source *source, int64_t now);

#endif
