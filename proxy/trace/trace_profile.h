/*
 * Adds up the calls of a profile by procedure, user and directory. One thread at a time may use a
 * profile.
 */
#ifndef PROXY_TRACE_TRACE_PROFILE_H
#define PROXY_TRACE_TRACE_PROFILE_H

#include <jansson.h>

#include "proxy/trace/path_lookup.h"

struct trace_profile;

struct trace_profile *trace_profile_new(void);
void trace_profile_free(struct trace_profile *profile);

void trace_profile_add(struct trace_profile *profile, const struct trace_event *event,
		       const struct path_location *location, struct path_lookup *lookup);

/* Adds calls that a full ring dropped, of which only the procedure is known. */
void trace_profile_add_dropped(struct trace_profile *profile, unsigned proc,
			       struct trace_totals totals);

/* Returns the result, whose fields tracing.md describes. Nothing may be added afterwards. */
json_t *trace_profile_report(struct trace_profile *profile);

#endif
