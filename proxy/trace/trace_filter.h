/*
 * The `--user` and `--path` of a trace or profile, which select the calls that it shows. Only the
 * main thread may call these functions.
 */
#ifndef PROXY_TRACE_TRACE_FILTER_H
#define PROXY_TRACE_TRACE_FILTER_H

#include <jansson.h>

#include "proxy/trace/path_lookup.h"

enum trace_match {
	MATCH_NO,
	MATCH_UNKNOWN, /* too little is known of the call's path */
	MATCH_YES,
};

struct trace_filter {
	bool by_user;
	uint32_t uid;
	const struct export *export; /* NULL for all exports */
	char path[PATH_MAX];         /* normalized, as mounted; empty for the whole export */
};

/* Parses a request's "uid" and "path". Returns an error message or NULL. */
const char *trace_filter_parse(struct trace_filter *filter, const json_t *request,
			       const struct active_config *active);

bool trace_filter_is_set(const struct trace_filter *filter);

/* A RENAME matches if either of its names does. */
enum trace_match trace_filter_match(const struct trace_filter *filter,
				    const struct trace_event *event,
				    const struct path_location *location,
				    struct path_lookup *lookup);

#endif
