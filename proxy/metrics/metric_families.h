/*
 * The table of all Prometheus metrics. A metric has no storage of its own: its row gives the path
 * of its value in the JSON status report. Any thread may read the table.
 *
 * To add a counter:
 * 1. Add a field where the event happens, and count it there. Workers use counter_add() on a field
 *    of their own, as in struct blocks_counters. Clients' calls are counted for each export in
 *    core/call_stats.c.
 * 2. Add up the workers' fields in that module, as blocks_stats() and add_counts() do.
 * 3. Add it to the JSON in admin/status_report.c, or in the module's own report function, such as
 *    locks_report(). nfsplus-status --json now shows it.
 * 4. Add a COUNTER row with that path to metric_families.c. /metrics now shows it.
 * 5. Run `make update-docs` in a build directory, which adds it to doc/metrics.md, and describe its
 *    JSON field in doc/nfsplus-status.1.
 */
#ifndef PROXY_METRICS_METRIC_FAMILIES_H
#define PROXY_METRICS_METRIC_FAMILIES_H

#define METRIC_SCOPE_MAX_LABELS 2

/* A list in the status report, such as the exports. A family has samples for each object in it. */
struct metric_scope {
	const struct metric_scope *parent; /* NULL, or a scope that has no parent itself */
	const char *path; /* of the list, from an object of `parent`, with dots between members */
	struct {
		const char *name, *member;
	} labels[METRIC_SCOPE_MAX_LABELS];
};

enum metric_type {
	METRIC_COUNTER,
	METRIC_GAUGE,
	METRIC_HISTOGRAM,
};

/*
 * One metric. A `scope` of NULL stands for the report itself. A value that is null or absent gives
 * no sample.
 */
struct metric_family {
	const char *name;
	enum metric_type type;
	const struct metric_scope *scope;
	const char *path; /* of the value, from an object of `scope` */
	const char *help;

	/*
	 * With a `label`, a JSON object gives one sample for each member. A string gives a sample
	 * of 1, and a sample of 0 for each other entry of `states`, so that no series disappears.
	 */
	const char *label;
	const char *const *states;

	double unit; /* the factor from the value to the metric's unit; 0 means 1 */
};

/* The table ends with a row whose `name` is NULL. */
extern const struct metric_family metric_families[];

#endif
