/* Logs calls that took longer than `slow_call`. Any thread. */
#ifndef PROXY_TRACE_SLOW_CALL_H
#define PROXY_TRACE_SLOW_CALL_H

#include "proxy/core/trace_event.h"
#include "proxy/meta/meta.h"

/* Logs the call, or only counts it if another was logged recently. */
void log_slow_call(const struct meta *meta, const struct trace_event *event);

#endif
