#include "proxy/trace/slow_call.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/trace/path_lookup.h"
#include "proxy/trace/trace_describe.h"

#define SLOW_LOG_INTERVAL (5 * SECOND)

/* A log line has this much space left for the path. */
#define SLOW_PATH_SIZE 1536

static _Atomic int64_t slow_call_logged_at;
static _Atomic uint64_t slow_calls_suppressed;

void
slow_call_log(const void *meta, const struct trace_event *event)
{
	struct path_lookup lookup = { .meta = meta, .searches_left = 1 };
	char path[SLOW_PATH_SIZE], address[ADDRESS_TEXT_SIZE], more[64] = "";
	const char *server;
	struct path_location location;
	int64_t last = slow_call_logged_at;
	uint64_t others;

	if ((last != 0 && event->ended_at - last < SLOW_LOG_INTERVAL) ||
	    !atomic_compare_exchange_strong(&slow_call_logged_at, &last, event->ended_at)) {
		slow_calls_suppressed++;
		return;
	}
	if ((others = atomic_exchange(&slow_calls_suppressed, 0)) > 0)
		snprintf(more, sizeof(more), " (and %" PRIu64 " more since the last such line)",
			 others);
	path_lookup_find(&lookup, event, true, &location);
	path_lookup_format(&lookup, &location, path, sizeof(path));
	server = trace_describe_server(event, address);
	log_warning("slow call%s: %s by uid %" PRIu32 " took %.3f s, answered by %s%s%s: %s", more,
		    procs[event->proc].name, event->uid, clock_seconds(event->duration),
		    trace_describe_source(event), server != NULL ? " " : "",
		    server != NULL ? server : "", path);
}
