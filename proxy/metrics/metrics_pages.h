/* The handlers of /metrics, /livez and /readyz. Main thread only. */
#ifndef PROXY_METRICS_METRICS_PAGES_H
#define PROXY_METRICS_METRICS_PAGES_H

#include <event2/http.h>
#include <jansson.h>
#include <stdbool.h>

struct metrics_source {
	json_t *(*report)(void *context); /* returns a new status report */
	bool (*alive)(void *context);     /* returns true if no worker is stuck */
	void *context;
};

struct metrics_pages;

/* Installs the handlers for all requests to `http`. */
struct metrics_pages *metrics_pages_new(struct evhttp *http, struct metrics_source source);
void metrics_pages_free(struct metrics_pages *pages);

#endif
