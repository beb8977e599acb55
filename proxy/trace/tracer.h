/*
 * The "trace", "profile" and "trace-end" commands. While any trace or profile runs, the tracer
 * drains the workers' rings and delivers their events in order of time to each of them
 * (trace_consumer.h). Only the main thread may call these functions.
 */
#ifndef PROXY_TRACE_TRACER_H
#define PROXY_TRACE_TRACER_H

#include "proxy/control/control_server.h"
#include "proxy/export/export.h"
#include "proxy/meta/meta.h"

struct tracer;

struct tracer *tracer_new(struct event_base *base, const struct active_config *active,
			  struct meta *meta);

/* Call this after tracer_stop(), once the workers are freed. */
void tracer_free(struct tracer *tracer);

/* Returns a ring for a new worker. The tracer keeps ownership of it. */
struct trace_ring *tracer_add_ring(struct tracer *tracer);

/* Applies the `slow_call` setting. */
void tracer_update(struct tracer *tracer, const struct config *config);

/* Returns false if `command` is none of the tracer's. */
bool tracer_serve(struct tracer *tracer, struct control_conn *conn, const char *command,
		  const json_t *request);

/* Sends all consumers their results, and refuses new ones. */
void tracer_stop(struct tracer *tracer);

#endif
