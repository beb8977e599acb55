/*
 * Selects the calls of a trace or profile, by user and path. One thread at a time may use a filter.
 */
#ifndef PROXY_TRACE_TRACE_FILTER_H
#define PROXY_TRACE_TRACE_FILTER_H

#include <jansson.h>

#include "proxy/trace/path_lookup.h"

struct trace_filter {
	bool by_user;
	uint32_t uid;
	const struct export *export; /* NULL for all exports */
	char path[PATH_MAX];         /* normalized, as mounted; empty for the whole export */
};

enum trace_match {
	MATCH_NO,
	MATCH_UNKNOWN, /* too little is known of the call's path */
	MATCH_YES,
};

/* Parses a request's "uid" and "path". Returns an error message or NULL. */
const char *trace_filter_parse(struct trace_filter *filter, const json_t *request,
			       const struct config *config, const struct export *exports);

bool trace_filter_is_set(const struct trace_filter *filter);
enum trace_match trace_filter_match(const struct trace_filter *filter,
				    const struct trace_event *event,
				    const struct path_location *location,
				    struct path_lookup *lookup);

#endif
