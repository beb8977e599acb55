/*
 * Bounds the number of an evhttp's connections, how long each lasts and how much it may send.
 * evhttp itself has only a timeout, which every byte renews. Its event loop's thread.
 */
#ifndef PROXY_METRICS_HTTP_LIMITS_H
#define PROXY_METRICS_HTTP_LIMITS_H

#include <event2/event.h>
#include <event2/http.h>

struct http_limits;

/* Free them before the evhttp. */
struct http_limits *http_limits_new(struct event_base *base, struct evhttp *http);
void http_limits_free(struct http_limits *limits);

#endif
