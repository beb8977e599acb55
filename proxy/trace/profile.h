/* The calls of a period, summed by procedure, user and directory. One thread at a time. */
#ifndef PROXY_TRACE_PROFILE_H
#define PROXY_TRACE_PROFILE_H

#include <jansson.h>

#include "proxy/trace/locator.h"

struct profile;

struct profile *profile_new(void);
void profile_free(struct profile *profile);

void profile_add(struct profile *profile, const struct trace_event *event, const struct site *site,
		 struct locator *locator);

/* For calls of which only the procedure is known. */
void profile_add_dropped(struct profile *profile, unsigned proc, struct sums sums);

/* Nothing may be added after. doc/tracing.md has the fields. */
json_t *profile_report(struct profile *profile);

#endif
