/* Which calls a trace or profile is about. One thread at a time. */
#ifndef PROXY_TRACE_FILTER_H
#define PROXY_TRACE_FILTER_H

#include <jansson.h>

#include "proxy/trace/locator.h"

struct filter {
	bool by_user;
	uint32_t uid;
	const struct export *export; /* NULL for all */
	char path[PATH_MAX];         /* normal, as it is mounted; empty for all of the export */
};

enum match {
	MATCH_NO,
	MATCH_UNSURE, /* too little is known of the path */
	MATCH_YES,
};

/* Reads a request's "uid" and "path". Returns what is wrong with them, or NULL. */
const char *filter_read(struct filter *filter, const json_t *request, const struct config *config,
			const struct export *exports);

bool filter_is_set(const struct filter *filter);
enum match filter_match(const struct filter *filter, const struct trace_event *event,
			const struct site *site, struct locator *locator);

#endif
