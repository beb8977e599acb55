/* The calls of a period, summed by procedure, user and directory. One thread at a time. */
#ifndef PROXY_TRACE_TRACE_PROFILE_H
#define PROXY_TRACE_TRACE_PROFILE_H

#include <jansson.h>

#include "proxy/trace/path_lookup.h"

struct trace_profile;

struct trace_profile *trace_profile_new(void);
void trace_profile_free(struct trace_profile *profile);

void trace_profile_add(struct trace_profile *profile, const struct trace_event *event,
		       const struct path_location *location, struct path_lookup *lookup);

/* For calls of which only the procedure is known. */
void trace_profile_add_dropped(struct trace_profile *profile, unsigned proc,
			       struct trace_totals totals);

/* Nothing may be added after. doc/tracing.md has the fields. */
json_t *trace_profile_report(struct trace_profile *profile);

#endif
