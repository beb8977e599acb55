/*
 * Limits the number of an evhttp's connections, their lifetime, and the bytes that each may send.
 * evhttp itself has only an idle timeout, which every byte restarts. Only the thread of the
 * evhttp's event loop may call this.
 */
#ifndef PROXY_METRICS_HTTP_LIMITS_H
#define PROXY_METRICS_HTTP_LIMITS_H

#include <event2/event.h>
#include <event2/http.h>

struct http_limits;

/* Free the result before `http`. */
struct http_limits *http_limits_new(struct event_base *base, struct evhttp *http);
void http_limits_free(struct http_limits *limits);

#endif
