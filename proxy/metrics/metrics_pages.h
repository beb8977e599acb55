/* What /metrics, /livez and /readyz answer. Main thread. */
#ifndef PROXY_METRICS_METRICS_PAGES_H
#define PROXY_METRICS_METRICS_PAGES_H

#include <event2/http.h>
#include <jansson.h>
#include <stdbool.h>

struct metrics_source {
	json_t *(*report)(void *context); /* a new status report */
	bool (*alive)(void *context);     /* whether all workers are */
	void *context;
};

struct metrics_pages;

/* Answers all requests of the evhttp. */
struct metrics_pages *metrics_pages_new(struct evhttp *http, struct metrics_source source);
void metrics_pages_free(struct metrics_pages *pages);

#endif
