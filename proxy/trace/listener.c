#include "proxy/trace/listener.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/trace/profile.h"

#define CALLS_A_LINE 32
#define MAX_BACKLOG (1 << 20) /* bytes that a reader may be behind by, and one line */
#define SIGN_OF_LIFE SECOND

static void
on_left(void *listener)
{
	((struct listener *)listener)->visitor = NULL;
}

struct listener *
listener_new(struct visitor *visitor, json_int_t id, const struct filter *filter, bool profile,
	     int64_t now, int64_t ends_at)
{
	struct listener *listener = NEW(struct listener);
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	*listener = (struct listener){ .visitor = visitor,
				       .id = id,
				       .filter = *filter,
				       .began_at = now,
				       .ends_at = ends_at,
				       .told_at = now,
				       .epoch = wall.tv_sec * SECOND + wall.tv_nsec - clock_now(),
				       .profile = profile ? profile_new() : NULL };
	visitor_keep(visitor, on_left, listener);
	visitor_send(visitor, must(json_pack("{s:{s:I}}", "progress", "id", id)));
	return listener;
}

void
listener_free(struct listener *listener)
{
	if (listener->profile != NULL)
		profile_free(listener->profile);
	json_decref(listener->calls);
	free(listener);
}

static bool
is_behind(const struct listener *listener)
{
	return listener->calls == NULL && visitor_backlog(listener->visitor) >= MAX_BACKLOG;
}

bool
listener_wants_names(const struct listener *listener)
{
	return listener->filter.path[0] != '\0' ||
	       (listener->profile == NULL && !is_behind(listener));
}

static json_t *
describe(const struct listener *listener, const struct trace_event *event, const struct site *site,
	 struct locator *locator)
{
	char path[SITE_TEXT_SIZE], address[ADDRESS_TEXT_SIZE];
	bool known = locator_show(locator, site, path, sizeof(path));
	int64_t began_at = listener->epoch + event->ended_at - event->took;
	/* clang-format off */
	json_t *call = must(json_pack("{s:I, s:s, s:I, s:s, s:b, s:s, s:s, s:s?, s:s?, s:f}",
				      "began_us", (json_int_t)(began_at / MICROSECOND),
				      "procedure", procs[event->proc].name,
				      "uid", (json_int_t)event->uid,
				      "path", path,
				      "path_known", known,
				      "status", event_status(event),
				      "source", event_source(event),
				      "server", event_server(event, address),
				      "miss", miss_word(event->note.miss),
				      "took_s", clock_seconds(event->took)));
	/* clang-format on */

	if (event->proc == NFS3_READ || event->proc == NFS3_WRITE) {
		json_object_set_new(call, "offset",
				    json_integer((json_int_t)MIN(event->offset, INT64_MAX)));
		json_object_set_new(call, "bytes", json_integer(event->bytes));
	} else if (event->target.directory != 0) {
		struct site target;

		site_of_name(&target, event->export, &event->target);
		locator_show(locator, &target, path, sizeof(path));
		json_object_set_new(call, "to", json_string(path));
	}
	return call;
}

static void
send_progress(struct listener *listener)
{
	visitor_send(listener->visitor,
		     must(json_pack("{s:{s:I, s:o*}}", "progress", "dropped",
				    (json_int_t)listener->dropped, "calls", listener->calls)));
	listener->calls = NULL;
	listener->dropped_told = listener->dropped;
}

void
listener_take(struct listener *listener, const struct trace_event *event, const struct site *site,
	      struct locator *locator)
{
	enum match match;

	if (event->ended_at < listener->began_at || event->ended_at > listener->ends_at)
		return;
	match = filter_match(&listener->filter, event, site, locator);
	if (match != MATCH_YES) {
		listener->unplaced += match == MATCH_UNSURE;
	} else if (listener->profile != NULL) {
		profile_add(listener->profile, event, site, locator);
	} else if (is_behind(listener)) {
		listener->dropped++;
	} else {
		if (listener->calls == NULL)
			listener->calls = must(json_array());
		json_array_append_new(listener->calls, describe(listener, event, site, locator));
		if (json_array_size(listener->calls) == CALLS_A_LINE)
			send_progress(listener);
	}
}

void
listener_take_loss(struct listener *listener, unsigned proc, struct sums sums)
{
	listener->dropped += sums.calls;
	if (listener->profile != NULL && !filter_is_set(&listener->filter))
		profile_add_dropped(listener->profile, proc, sums);
}

void
listener_flush(struct listener *listener, int64_t now)
{
	bool due = listener->dropped != listener->dropped_told ||
		   now - listener->told_at >= SIGN_OF_LIFE;

	if (listener->calls != NULL || (due && visitor_backlog(listener->visitor) == 0)) {
		send_progress(listener);
		listener->told_at = now;
	}
}

void
listener_finish(struct listener *listener, bool stopped, int64_t now)
{
	json_t *result =
		listener->profile != NULL ? profile_report(listener->profile) : must(json_object());
	int64_t span = MIN(now, listener->ends_at) - listener->began_at;

	listener_flush(listener, now);
	json_object_set_new(result, "seconds", json_real(clock_seconds(span)));
	json_object_set_new(result, "filtered", json_boolean(filter_is_set(&listener->filter)));
	json_object_set_new(result, "dropped", json_integer((json_int_t)listener->dropped));
	json_object_set_new(result, "unplaced", json_integer((json_int_t)listener->unplaced));
	json_object_set_new(result, "stopped", json_boolean(stopped));
	visitor_reply(listener->visitor, must(json_pack("{s:o}", "result", result)));
	listener->visitor = NULL;
}
