#include "proxy/trace/slow.h"

#include <inttypes.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/trace/locator.h"

#define PAUSE (5 * SECOND)

/* What is left of a line of the log. */
#define PATH_TEXT_SIZE 1536

static _Atomic int64_t logged_at;
static _Atomic uint64_t passed_over;

static bool
is_due(int64_t now)
{
	int64_t last = logged_at;

	return (last == 0 || now - last >= PAUSE) &&
	       atomic_compare_exchange_strong(&logged_at, &last, now);
}

void
slow_log(const struct meta *meta, const struct trace_event *event)
{
	struct locator locator = { .meta = meta, .searches = 1 };
	char path[PATH_TEXT_SIZE], address[ADDRESS_TEXT_SIZE], more[64] = "";
	const char *server;
	struct site site;
	uint64_t others;

	if (!is_due(event->ended_at)) {
		passed_over++;
		return;
	}
	if ((others = atomic_exchange(&passed_over, 0)) > 0)
		snprintf(more, sizeof(more), " (and %" PRIu64 " more since the last such line)",
			 others);
	locator_find(&locator, event, true, &site);
	locator_show(&locator, &site, path, sizeof(path));
	server = event_server(event, address);
	log_warning("slow call%s: %s by uid %" PRIu32 " took %.3f s, answered by %s%s%s: %s", more,
		    procs[event->proc].name, event->uid, clock_seconds(event->took),
		    event_source(event), server != NULL ? " " : "", server != NULL ? server : "",
		    path);
}
