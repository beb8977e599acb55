/*
 * The HTTP listener that `metrics` in [proxy] turns on. It serves /metrics, /livez and /readyz.
 * Only the main thread may call these functions.
 */
#ifndef PROXY_METRICS_METRICS_H
#define PROXY_METRICS_METRICS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

struct metrics;

struct metrics_source {
	json_t *(*report)(void *context); /* returns a new status report */
	bool (*alive)(void *context);     /* returns true if no worker is stuck */
	void *context;
};

/* Nothing listens until metrics_update(). `source` is called only from the event loop. */
struct metrics *metrics_new(struct event_base *base, struct metrics_source source);
void metrics_free(struct metrics *metrics);

/*
 * Opens, moves or closes the listener to match `config`. Returns NULL, or an error message that the
 * caller frees. After an error the listener is unchanged, so this can be the last check of a
 * reload.
 */
char *metrics_update(struct metrics *metrics, const struct config *config);

#endif
