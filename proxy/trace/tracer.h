/*
 * The commands trace, profile and trace-end. While any is listening, it empties the workers' taps
 * and hands their events on in order of time. Main thread.
 */
#ifndef PROXY_TRACE_TRACER_H
#define PROXY_TRACE_TRACER_H

#include "proxy/control/control_server.h"
#include "proxy/front/front.h"

struct tracer;

/* The service must have its metadata cache. */
struct tracer *tracer_new(struct event_base *base, const struct service *service);

/* After tracer_stop(), once the workers are freed. */
void tracer_free(struct tracer *tracer);

/* For a new worker. It stays the tracer's. */
struct trace_ring *tracer_add_ring(struct tracer *tracer);

/* Applies slow_call. */
void tracer_update(struct tracer *tracer, const struct config *config);

/* Returns false for a command that is none of these. */
bool tracer_serve(struct tracer *tracer, struct control_conn *conn, const char *command,
		  const json_t *request);

/* Gives all listeners their results, and takes no more. */
void tracer_stop(struct tracer *tracer);

#endif
