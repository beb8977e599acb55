/* What /metrics, /livez and /readyz answer. Main thread. */
#ifndef PROXY_METRICS_PAGES_H
#define PROXY_METRICS_PAGES_H

#include <event2/http.h>
#include <jansson.h>
#include <stdbool.h>

struct pages_source {
	json_t *(*report)(void *context); /* a new status report */
	bool (*alive)(void *context);     /* whether all workers are */
	void *context;
};

struct pages;

/* Answers all requests of the evhttp. */
struct pages *pages_new(struct evhttp *http, struct pages_source source);
void pages_free(struct pages *pages);

#endif
