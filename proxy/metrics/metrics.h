/* The HTTP listener that `metrics` in [proxy] asks for. Main thread. */
#ifndef PROXY_METRICS_METRICS_H
#define PROXY_METRICS_METRICS_H

#include <event2/event.h>

#include "proxy/config/config.h"
#include "proxy/metrics/metrics_pages.h"

struct metrics;

/* It listens nowhere yet. The source is asked only from the event loop. */
struct metrics *metrics_new(struct event_base *base, struct metrics_source source);
void metrics_free(struct metrics *metrics);

/*
 * Opens, moves or closes the listener. Returns NULL, or else a line that says why not, for the
 * caller to free; the listener then stays where it was. So it can be the last check of a reload.
 */
char *metrics_update(struct metrics *metrics, const struct config *config);

#endif
