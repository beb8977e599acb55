/* Logs the calls that take `slow_call` or longer. Any thread may call this. */
#ifndef PROXY_TRACE_SLOW_CALL_H
#define PROXY_TRACE_SLOW_CALL_H

#include "proxy/core/trace_event.h"

/* Logs the call, or only counts it if another was logged recently. `meta` is the struct meta. */
void slow_call_log(const void *meta, const struct trace_event *event);

#endif
