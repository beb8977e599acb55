/*
 * The words that traces, profiles and the log use for an event; see tracing.md. Any thread may call
 * these functions.
 */
#ifndef PROXY_TRACE_TRACE_DESCRIBE_H
#define PROXY_TRACE_TRACE_DESCRIBE_H

#include "proxy/core/trace_event.h"
#include "proxy/export/export.h"

const char *trace_describe_source(const struct trace_event *event);
const char *trace_describe_status(const struct trace_event *event);

/* These return NULL for a call that did not miss, and for one that the NAS did not answer. */
const char *trace_describe_miss(enum miss_reason reason);
const char *trace_describe_server(const struct trace_event *event, char text[ADDRESS_TEXT_SIZE]);

#endif
