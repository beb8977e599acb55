/*
 * Every metric, declared once, by where the status report has its value. A scenario holds
 * doc/monitoring.md, the alert rules and the dashboard to this table. Any thread.
 */
#ifndef PROXY_METRICS_METRIC_FAMILIES_H
#define PROXY_METRICS_METRIC_FAMILIES_H

#define METRIC_SCOPE_MAX_LABELS 2

/* The objects of the report for each of which a family has samples. NULL is the report itself. */
struct metric_scope {
	const struct metric_scope *parent; /* or NULL; it has none of its own */
	const char *path; /* of a list, from an object of the parent; members are joined by dots */
	struct {
		const char *name, *member;
	} labels[METRIC_SCOPE_MAX_LABELS];
};

enum metric_type {
	METRIC_COUNTER,
	METRIC_GAUGE,
	METRIC_HISTOGRAM,
};

/* A value that is null or absent gives no sample. */
struct metric_family {
	const char *name;
	enum metric_type type;
	const struct metric_scope *scope;
	const char *path; /* of the value, from an object of the scope */
	const char *help;

	/*
	 * With a label, an object gives a sample for each member, and a string gives one of 1. That
	 * is joined by one of 0 for each of the other words, so that no series comes and goes.
	 */
	const char *label;
	const char *const *states;

	double unit; /* of the value, in those of the metric; 0 if they are the same */
};

/* Up to one with no name. */
extern const struct metric_family metric_families[];

#endif
