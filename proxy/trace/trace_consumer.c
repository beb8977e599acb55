#include "proxy/trace/trace_consumer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/trace_describe.h"
#include "proxy/trace/trace_profile.h"

#define CALLS_PER_LINE 32
#define MAX_BACKLOG (1 << 20) /* unread bytes at which calls are dropped */
#define KEEPALIVE_INTERVAL SECOND

enum trace_match {
	MATCH_NO,
	MATCH_UNKNOWN, /* too little is known of the call's path */
	MATCH_YES,
};

/* The mount selects the export, as it does for the other commands. */
static const char *
parse_path(struct trace_filter *filter, const json_t *json, const struct config *config,
	   const struct export *exports)
{
	const struct config_export *export;
	char mount[PATH_MAX];

	if (!json_is_string(json_object_get(json, "mount")) ||
	    !json_is_string(json_object_get(json, "below")))
		return "\"path\" needs \"mount\" and \"below\"";
	if (!control_args_parse_path(json, mount, filter->path))
		return "the path is too long, or leads above its mount";
	if ((export = config_find_export(config, mount)) == NULL)
		return "the conf file has no export with that path";
	filter->export = &exports[export - config->exports];
	if (strcmp(filter->path, export->name) == 0)
		filter->path[0] = '\0';
	return NULL;
}

const char *
trace_consumer_parse_filter(struct trace_filter *filter, const json_t *request,
			    const struct config *config, const struct export *exports)
{
	const json_t *uid = json_object_get(request, "uid");
	const json_t *path = json_object_get(request, "path");

	*filter = (struct trace_filter){ .by_user = uid != NULL };
	if (uid != NULL && !control_args_parse_id(uid, &filter->uid))
		return "\"uid\" must be a number from 0 to 4294967295";
	return path != NULL ? parse_path(filter, path, config, exports) : NULL;
}

static bool
filter_is_set(const struct trace_filter *filter)
{
	return filter->by_user || filter->export != NULL;
}

static enum trace_match
match_location(const struct trace_filter *filter, const struct path_location *location,
	       struct path_lookup *lookup)
{
	const char *dir = path_lookup_dir(lookup, location), *rest;

	if (dir == NULL)
		return MATCH_UNKNOWN;
	if (path_below(dir, filter->path) != NULL)
		return MATCH_YES;
	rest = path_below(filter->path, dir);
	if (location->is_dir || rest == NULL || strchr(rest, '/') != NULL)
		return MATCH_NO;
	if (location->name[0] == '\0')
		return MATCH_UNKNOWN;
	return strcmp(rest, location->name) == 0 ? MATCH_YES : MATCH_NO;
}

/* A RENAME matches if either of its names does. */
static enum trace_match
match_event(const struct trace_filter *filter, const struct trace_event *event,
	    const struct path_location *location, struct path_lookup *lookup)
{
	enum trace_match from, to;
	struct path_location target;

	if ((filter->by_user && event->uid != filter->uid) ||
	    (filter->export != NULL && event->export != filter->export))
		return MATCH_NO;
	if (filter->path[0] == '\0')
		return MATCH_YES;
	from = match_location(filter, location, lookup);
	if (event->target.dir == 0)
		return from;
	path_location_from_name(&target, event->export, &event->target);
	to = match_location(filter, &target, lookup);
	return MAX(from, to);
}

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
	json_decref(consumer->calls);
	free(consumer);
}

static bool
is_behind(const struct trace_consumer *consumer)
{
	return consumer->calls == NULL && control_conn_backlog(consumer->conn) >= MAX_BACKLOG;
}

bool
trace_consumer_wants_names(const struct trace_consumer *consumer)
{
	return consumer->filter.path[0] != '\0' ||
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

void
trace_consumer_add_event(struct trace_consumer *consumer, const struct trace_event *event,
			 const struct path_location *location, struct path_lookup *lookup)
{
	enum trace_match match;

	if (event->ended_at < consumer->began_at || event->ended_at > consumer->ends_at)
		return;
	match = match_event(&consumer->filter, event, location, lookup);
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
trace_consumer_add_drops(struct trace_consumer *consumer, unsigned proc, struct trace_totals totals)
{
	consumer->dropped += totals.calls;
	if (consumer->profile != NULL && !filter_is_set(&consumer->filter))
		trace_profile_add_dropped(consumer->profile, proc, totals);
}

void
trace_consumer_flush(struct trace_consumer *consumer, int64_t now)
{
	bool due = consumer->dropped != consumer->dropped_sent ||
		   now - consumer->last_sent_at >= KEEPALIVE_INTERVAL;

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
	json_object_set_new(result, "filtered", json_boolean(filter_is_set(&consumer->filter)));
	json_object_set_new(result, "dropped", json_integer((json_int_t)consumer->dropped));
	json_object_set_new(result, "unplaced", json_integer((json_int_t)consumer->unplaced));
	json_object_set_new(result, "stopped", json_boolean(stopped));
	control_conn_reply(consumer->conn, must(json_pack("{s:o}", "result", result)));
	consumer->conn = NULL;
}
