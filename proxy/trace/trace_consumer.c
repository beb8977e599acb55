#include "proxy/trace/trace_consumer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/trace_describe.h"
#include "proxy/trace/trace_profile.h"
#include "proxy/trace/trace_reads.h"

#define CALLS_PER_LINE 32
#define MAX_BACKLOG (1 << 20) /* unread bytes at which calls are dropped */
#define KEEPALIVE_INTERVAL SECOND

static void
on_disconnect(void *consumer)
{
	((struct trace_consumer *)consumer)->conn = NULL;
}

struct trace_consumer *
trace_consumer_new(struct control_conn *conn, json_int_t id, const struct trace_filter *filter,
		   bool profile, int64_t now, int64_t ends_at)
{
	struct trace_consumer *consumer = NEW(struct trace_consumer);
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	*consumer = (struct trace_consumer){ .conn = conn,
					     .id = id,
					     .filter = *filter,
					     .began_at = now,
					     .ends_at = ends_at,
					     .last_sent_at = now,
					     .unix_offset = wall.tv_sec * SECOND + wall.tv_nsec -
							    clock_now(),
					     .profile = profile ? trace_profile_new() : NULL };
	control_conn_defer(conn, on_disconnect, consumer);
	control_conn_send(conn, must(json_pack("{s:{s:I}}", "progress", "id", id)));
	return consumer;
}

void
trace_consumer_free(struct trace_consumer *consumer)
{
	if (consumer->profile != NULL)
		trace_profile_free(consumer->profile);
	if (consumer->reads != NULL)
		trace_reads_free(consumer->reads);
	json_decref(consumer->calls);
	free(consumer);
}

static bool
is_behind(const struct trace_consumer *consumer)
{
	return consumer->calls == NULL && control_conn_backlog(consumer->conn) >= MAX_BACKLOG;
}

bool
trace_consumer_wants_names(const struct trace_consumer *consumer, const struct trace_event *event)
{
	return consumer->filter.path[0] != '\0' ||
	       (consumer->reads != NULL && event->proc == NFS3_READ) ||
	       (consumer->profile == NULL && !is_behind(consumer));
}

static json_t *
describe_call(const struct trace_consumer *consumer, const struct trace_event *event,
	      const struct path_location *location, struct path_lookup *lookup)
{
	char path[PATH_LOOKUP_TEXT_SIZE], address[ADDRESS_TEXT_SIZE];
	bool known = path_lookup_format(lookup, location, path, sizeof(path));
	int64_t began_at = consumer->unix_offset + event->ended_at - event->duration;
	/* clang-format off */
	json_t *call = must(json_pack("{s:I, s:s, s:I, s:s, s:b, s:s, s:s, s:s?, s:s?, s:f}",
				      "began_us", (json_int_t)(began_at / MICROSECOND),
				      "procedure", procs[event->proc].name,
				      "uid", (json_int_t)event->uid,
				      "path", path,
				      "path_known", known,
				      "status", trace_describe_status(event),
				      "source", trace_describe_source(event),
				      "server", trace_describe_server(event, address),
				      "miss", trace_describe_miss(event->trace.miss),
				      "took_s", clock_seconds(event->duration)));
	/* clang-format on */

	if (event->proc == NFS3_READ || event->proc == NFS3_WRITE) {
		json_object_set_new(call, "offset",
				    json_integer((json_int_t)MIN(event->offset, INT64_MAX)));
		json_object_set_new(call, "bytes", json_integer(event->bytes));
	} else if (event->target.dir != 0) {
		struct path_location target;

		path_location_from_name(&target, event->export, &event->target);
		path_lookup_format(lookup, &target, path, sizeof(path));
		json_object_set_new(call, "to", json_string(path));
	}
	return call;
}

static void
send_progress(struct trace_consumer *consumer)
{
	control_conn_send(consumer->conn,
			  must(json_pack("{s:{s:I, s:o*}}", "progress", "dropped",
					 (json_int_t)consumer->dropped, "calls", consumer->calls)));
	consumer->calls = NULL;
	consumer->dropped_sent = consumer->dropped;
}

static bool
is_in_period(const struct trace_consumer *consumer, const struct trace_event *event)
{
	return event->ended_at >= consumer->began_at && event->ended_at <= consumer->ends_at;
}

void
trace_consumer_add_name(struct trace_consumer *consumer, const struct trace_event *event,
			struct path_lookup *lookup)
{
	const struct export *export = consumer->filter.export;

	if (consumer->reads != NULL && is_in_period(consumer, event) &&
	    (export == NULL || export == event->export))
		trace_reads_add_name(consumer->reads, event, lookup);
}

void
trace_consumer_add_event(struct trace_consumer *consumer, const struct trace_event *event,
			 const struct path_location *location, struct path_lookup *lookup)
{
	enum trace_match match;

	if (!is_in_period(consumer, event))
		return;
	match = trace_filter_match(&consumer->filter, event, location, lookup);
	if (consumer->reads != NULL && event->proc == NFS3_READ && match != MATCH_NO)
		trace_reads_add_read(consumer->reads, event, location, lookup);
	if (match != MATCH_YES) {
		consumer->unplaced += match == MATCH_UNKNOWN;
	} else if (consumer->profile != NULL) {
		trace_profile_add(consumer->profile, event, location, lookup);
	} else if (is_behind(consumer)) {
		consumer->dropped++;
	} else {
		if (consumer->calls == NULL)
			consumer->calls = must(json_array());
		json_array_append_new(consumer->calls,
				      describe_call(consumer, event, location, lookup));
		if (json_array_size(consumer->calls) == CALLS_PER_LINE)
			send_progress(consumer);
	}
}

void
trace_consumer_add_dropped(struct trace_consumer *consumer, unsigned proc,
			   struct trace_totals totals)
{
	consumer->dropped += totals.calls;
	if (consumer->reads != NULL)
		trace_reads_add_dropped(consumer->reads, proc, totals.calls);
	if (consumer->profile != NULL && !trace_filter_is_set(&consumer->filter))
		trace_profile_add_dropped(consumer->profile, proc, totals);
}

void
trace_consumer_flush(struct trace_consumer *consumer, int64_t now)
{
	bool due = consumer->dropped != consumer->dropped_sent ||
		   now - consumer->last_sent_at >= KEEPALIVE_INTERVAL;

	if (consumer->reads != NULL)
		trace_reads_flush(consumer->reads);
	if (consumer->calls != NULL || (due && control_conn_backlog(consumer->conn) == 0)) {
		send_progress(consumer);
		consumer->last_sent_at = now;
	}
}

void
trace_consumer_finish(struct trace_consumer *consumer, bool stopped, int64_t now)
{
	json_t *result = consumer->profile != NULL ? trace_profile_report(consumer->profile)
						   : must(json_object());
	int64_t span = MIN(now, consumer->ends_at) - consumer->began_at;

	trace_consumer_flush(consumer, now);
	json_object_set_new(result, "seconds", json_real(clock_seconds(span)));
	json_object_set_new(result, "filtered",
			    json_boolean(trace_filter_is_set(&consumer->filter)));
	json_object_set_new(result, "dropped", json_integer((json_int_t)consumer->dropped));
	json_object_set_new(result, "unplaced", json_integer((json_int_t)consumer->unplaced));
	json_object_set_new(result, "stopped", json_boolean(stopped));
	if (consumer->reads != NULL)
		json_object_set_new(result, "list",
				    must(json_pack("{s:I}", "lost_calls",
						   (json_int_t)trace_reads_lost(consumer->reads))));
	control_conn_reply(consumer->conn, must(json_pack("{s:o}", "result", result)));
	consumer->conn = NULL;
}
