/* What the lookout knows of the engine as a whole, and its report. Main thread. */
#ifndef PROXY_CLUSTER_SURVEY_H
#define PROXY_CLUSTER_SURVEY_H

#include <jansson.h>

#include "proxy/cluster/sentry.h"

enum engine_mode {
	MODE_UNKNOWN,
	MODE_STANDALONE,
	MODE_CLUSTER,
};

struct survey {
	struct sentry *sentries[ENGINE_MAX_NODES]; /* by node; the seeds are first, and in order */
	unsigned count;
	enum engine_mode mode;
	unsigned owned; /* slots */
};

/* The slots whose nodes are in use. */
unsigned survey_served(const struct survey *survey);

/* Whether status and the log speak of that node: it has slots, or is a seed while none has. */
bool survey_shows(const struct survey *survey, const struct sentry *sentry);

/* Also adds to the array of warnings. */
json_t *survey_report(const struct survey *survey, struct engine *engine, json_t *warnings);

#endif
