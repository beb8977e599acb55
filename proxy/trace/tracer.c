#include "proxy/trace/tracer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/core/trace_ring.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/path_lookup.h"
#include "proxy/trace/trace_describe.h"
#include "proxy/trace/trace_profile.h"
#include "proxy/trace/trace_reads.h"

#define MAX_CONSUMERS 8
#define MAX_SECONDS 1e9

#define POLL_INTERVAL (20 * MILLISECOND)
#define BUSY_POLL_INTERVAL MILLISECOND
#define BUSY_EVENTS (TRACE_RING_SIZE / 32) /* a round with more than this is busy */

/* A round is kept short, because the main thread also probes the links. */
#define MAX_ROUND_TIME (5 * MILLISECOND)
#define EVENTS_PER_CLOCK_CHECK 64

#define SLOW_LOG_INTERVAL (5 * SECOND)

/* A log line has this much space left for the path. */
#define SLOW_PATH_SIZE 1536

#define CALLS_PER_LINE 32
#define MAX_BACKLOG (1 << 20) /* unread bytes at which calls are dropped */
#define KEEPALIVE_INTERVAL SECOND

enum trace_match {
	MATCH_NO,
	MATCH_UNKNOWN, /* too little is known of the call's path */
	MATCH_YES,
};

struct trace_filter {
	bool by_user;
	uint32_t uid;
	const struct export *export; /* NULL for all exports */
	char path[PATH_MAX];         /* normalized, as mounted; empty for the whole export */
};

/*
 * One running trace or profile. Its first "progress" line has its "id". Later ones may have
 * "calls", and the number "dropped" so far, or "reads" if the request asked for those. The last
 * line has the "result".
 */
struct trace_consumer {
	struct control_conn *conn; /* NULL after a disconnect or the result */
	json_int_t id;
	struct trace_filter filter;
	int64_t began_at, ends_at, last_sent_at;
	int64_t unix_offset;           /* added to clock_now() to get Unix time */
	struct trace_profile *profile; /* NULL for a trace */
	struct trace_reads *reads;     /* NULL unless they were asked for */
	json_t *calls;                 /* not sent yet, or NULL */
	uint64_t dropped, dropped_sent;
	uint64_t unplaced; /* calls whose paths were too little known for the filter */
};

static _Atomic int64_t slow_call_logged_at;
static _Atomic uint64_t slow_calls_suppressed;

struct tracer {
	const struct active_config *active;
	struct meta *meta;
	struct event *timer;
	int64_t slow_threshold;
	int64_t round_at; /* when the last round began */
	struct trace_ring *rings[CONFIG_MAX_THREADS];
	unsigned ring_count;
	struct trace_consumer *consumers[MAX_CONSUMERS];
	unsigned consumer_count;
	json_int_t last_id;
	struct path_lookup lookup; /* initialized while there are consumers */
	bool stopped;
};

/* Parses a request's "uid" and "path". Returns an error message or NULL. */
static const char *
parse_filter(struct trace_filter *filter, const json_t *request, const struct active_config *active)
{
	const json_t *uid = json_object_get(request, "uid");
	const json_t *path = json_object_get(request, "path");
	const struct config_export *export;
	char mount[PATH_MAX];

	*filter = (struct trace_filter){ .by_user = uid != NULL };
	if (uid != NULL && !control_args_parse_id(uid, &filter->uid))
		return "\"uid\" must be a number from 0 to 4294967295";
	if (path == NULL)
		return NULL;
	if (!json_is_string(json_object_get(path, "mount")) ||
	    !json_is_string(json_object_get(path, "below")))
		return "\"path\" needs \"mount\" and \"below\"";
	if (!control_args_parse_path(path, mount, filter->path))
		return "the path is too long, or leads above its mount";
	/* The mount selects the export, as it does for the other commands. */
	if ((export = config_find_export(active->config, mount)) == NULL)
		return "the conf file has no export with that path";
	filter->export = &active->exports[export - active->config->exports];
	if (strcmp(filter->path, export->name) == 0)
		filter->path[0] = '\0';
	return NULL;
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

/* Defers the reply on `conn`, and sends the first line. */
static struct trace_consumer *
consumer_new(struct control_conn *conn, json_int_t id, const struct trace_filter *filter,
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

static void
consumer_free(struct trace_consumer *consumer)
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

/* Returns true if the consumer needs the names of files, and not only their directories. */
static bool
consumer_wants_names(const struct trace_consumer *consumer, const struct trace_event *event)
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

/* All users share the kernel's cache of names, so a name counts whoever has looked it up. */
static void
consumer_add_name(struct trace_consumer *consumer, const struct trace_event *event,
		  struct path_lookup *lookup)
{
	const struct export *export = consumer->filter.export;

	if (consumer->reads != NULL && is_in_period(consumer, event) &&
	    (export == NULL || export == event->export))
		trace_reads_add_name(consumer->reads, event, lookup);
}

static void
consumer_add_event(struct trace_consumer *consumer, const struct trace_event *event,
		   const struct path_location *location, struct path_lookup *lookup)
{
	enum trace_match match;

	if (!is_in_period(consumer, event))
		return;
	match = match_event(&consumer->filter, event, location, lookup);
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

/* Sends the pending calls or a new drop count, or else a keepalive if one is due. */
static void
consumer_flush(struct trace_consumer *consumer, int64_t now)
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

/* Sends the result. `stopped` says that the daemon is stopping, and has cut the consumer short. */
static void
consumer_finish(struct trace_consumer *consumer, bool stopped, int64_t now)
{
	json_t *result = consumer->profile != NULL ? trace_profile_report(consumer->profile)
						   : must(json_object());
	int64_t span = MIN(now, consumer->ends_at) - consumer->began_at;

	consumer_flush(consumer, now);
	json_object_set_new(result, "seconds", json_real(clock_seconds(span)));
	json_object_set_new(result, "filtered", json_boolean(filter_is_set(&consumer->filter)));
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

/* Logs the call, or only counts it if another was logged recently. Runs on a worker's thread. */
static void
log_slow_call(const void *meta, const struct trace_event *event)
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

static void
configure_rings(struct tracer *tracer)
{
	for (unsigned i = 0; i < tracer->ring_count; i++)
		trace_ring_configure(tracer->rings[i], tracer->consumer_count > 0,
				     tracer->slow_threshold);
}

static void
schedule(struct tracer *tracer, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(tracer->timer, &timeout);
}

/* After the last consumer, this also frees the memory of the rings and of `lookup`. */
static void
free_finished_consumers(struct tracer *tracer)
{
	unsigned kept = 0, before = tracer->consumer_count;

	for (unsigned i = 0; i < before; i++) {
		if (tracer->consumers[i]->conn != NULL)
			tracer->consumers[kept++] = tracer->consumers[i];
		else
			consumer_free(tracer->consumers[i]);
	}
	tracer->consumer_count = kept;
	if (kept == 0 && before > 0) {
		configure_rings(tracer);
		path_lookup_clear(&tracer->lookup);
	}
}

/*
 * Returns the ring with the oldest event that ended by `until`, or NULL. Order matters, because a
 * READ on one worker needs the name from an earlier LOOKUP on another. An event enters its ring
 * before its reply is sent, so that LOOKUP is visible if the READ ended before this round began.
 */
static struct trace_ring *
earliest_ring(struct tracer *tracer, int64_t until)
{
	struct trace_ring *found = NULL;

	for (unsigned i = 0; i < tracer->ring_count; i++) {
		const struct trace_event *event = trace_ring_peek(tracer->rings[i]);

		if (event != NULL && event->ended_at <= until) {
			found = tracer->rings[i];
			until = event->ended_at;
		}
	}
	return found;
}

static void
deliver_event(struct tracer *tracer, const struct trace_event *event)
{
	bool want_name = false;
	struct path_location location;

	path_lookup_learn(&tracer->lookup, event);
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		consumer_add_name(tracer->consumers[i], event, &tracer->lookup);
	if (event->is_entry)
		return;
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		want_name |= consumer_wants_names(tracer->consumers[i], event);
	path_lookup_find(&tracer->lookup, event, want_name, &location);
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		consumer_add_event(tracer->consumers[i], event, &location, &tracer->lookup);
}

static void
deliver_drops(struct tracer *tracer)
{
	for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++) {
		struct trace_totals totals = { 0 };

		for (unsigned i = 0; i < tracer->ring_count; i++)
			trace_totals_add(&totals, trace_ring_take_drops(tracer->rings[i], proc));
		for (unsigned i = 0; i < tracer->consumer_count; i++) {
			struct trace_consumer *consumer = tracer->consumers[i];

			if (consumer->ends_at < tracer->round_at)
				continue;
			consumer->dropped += totals.calls;
			if (consumer->reads != NULL)
				trace_reads_add_dropped(consumer->reads, proc, totals.calls);
			if (consumer->profile != NULL && !filter_is_set(&consumer->filter))
				trace_profile_add_dropped(consumer->profile, proc, totals);
		}
	}
}

/* Runs one round: delivers the events up to now, and finishes the consumers whose time is over. */
static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct tracer *tracer = argument;
	int64_t now = clock_now(), reached = now;
	unsigned events = 0;
	struct trace_ring *ring;

	(void)fd, (void)what;
	free_finished_consumers(tracer);
	if (tracer->consumer_count == 0)
		return;
	path_lookup_next_round(&tracer->lookup);
	deliver_drops(tracer);
	tracer->round_at = now;
	while ((ring = earliest_ring(tracer, now)) != NULL) {
		if (++events % EVENTS_PER_CLOCK_CHECK == 0 && clock_now() - now > MAX_ROUND_TIME) {
			reached = trace_ring_peek(ring)->ended_at;
			break;
		}
		deliver_event(tracer, trace_ring_peek(ring));
		trace_ring_pop(ring);
	}
	for (unsigned i = 0; i < tracer->consumer_count; i++) {
		if (reached > tracer->consumers[i]->ends_at)
			consumer_finish(tracer->consumers[i], false, now);
		else
			consumer_flush(tracer->consumers[i], now);
	}
	free_finished_consumers(tracer);
	schedule(tracer, ring != NULL || events > BUSY_EVENTS ? BUSY_POLL_INTERVAL : POLL_INTERVAL);
}

struct tracer *
tracer_new(struct event_base *base, const struct active_config *active, struct meta *meta)
{
	struct tracer *tracer = NEW(struct tracer);

	tracer->active = active;
	tracer->meta = meta;
	tracer->timer = must(evtimer_new(base, on_timer, tracer));
	tracer_update(tracer, active->config);
	return tracer;
}

void
tracer_free(struct tracer *tracer)
{
	for (unsigned i = 0; i < tracer->ring_count; i++)
		trace_ring_free(tracer->rings[i]);
	event_free(tracer->timer);
	free(tracer);
}

struct trace_ring *
tracer_add_ring(struct tracer *tracer)
{
	struct trace_ring *ring = trace_ring_new(log_slow_call, tracer->meta);

	assert(tracer->ring_count < CONFIG_MAX_THREADS);
	tracer->rings[tracer->ring_count++] = ring;
	configure_rings(tracer);
	return ring;
}

void
tracer_update(struct tracer *tracer, const struct config *config)
{
	tracer->slow_threshold = config->slow_call > 0 ? config->slow_call : TRACE_NO_THRESHOLD;
	configure_rings(tracer);
}

/* Returns an error message or NULL. */
static const char *
start_consumer(struct tracer *tracer, struct control_conn *conn, const json_t *request,
	       bool profile)
{
	const json_t *limit = json_object_get(request, "seconds");
	double seconds = json_number_value(limit);
	int64_t now = clock_now();
	struct trace_consumer *consumer;
	struct trace_filter filter;
	const char *error = parse_filter(&filter, request, tracer->active);

	free_finished_consumers(tracer);
	if (error != NULL)
		return error;
	if (limit != NULL && seconds <= 0)
		return "\"seconds\" must be a number above 0";
	if (tracer->stopped)
		return "nfsplusd is stopping";
	if (tracer->consumer_count == MAX_CONSUMERS)
		return "8 traces and profiles are running already; end one of them";
	/* Earlier drops are delivered now, so that they do not count for the new consumer. */
	if (tracer->consumer_count == 0)
		path_lookup_init(&tracer->lookup, tracer->meta);
	else
		deliver_drops(tracer);
	consumer = consumer_new(conn, ++tracer->last_id, &filter, profile, now,
				limit != NULL ? now + (int64_t)(MIN(seconds, MAX_SECONDS) * SECOND)
					      : INT64_MAX);
	if (json_is_true(json_object_get(request, "reads")))
		consumer->reads = trace_reads_new(conn);
	tracer->consumers[tracer->consumer_count++] = consumer;
	configure_rings(tracer);
	schedule(tracer, BUSY_POLL_INTERVAL);
	return NULL;
}

/* The result is sent once the calls up to now have been delivered. */
static void
end_consumer(struct tracer *tracer, const json_t *request)
{
	json_int_t id = json_integer_value(json_object_get(request, "id"));
	int64_t now = clock_now();

	for (unsigned i = 0; i < tracer->consumer_count; i++)
		if (tracer->consumers[i]->id == id)
			tracer->consumers[i]->ends_at = MIN(tracer->consumers[i]->ends_at, now);
}

bool
tracer_serve(struct tracer *tracer, struct control_conn *conn, const char *command,
	     const json_t *request)
{
	bool profile = strcmp(command, "profile") == 0, ending = strcmp(command, "trace-end") == 0;
	struct credential peer;
	const char *error;

	if (!profile && !ending && strcmp(command, "trace") != 0)
		return false;
	if (!control_conn_credential(conn, &peer) || peer.uid != 0) {
		control_conn_error(conn,
				   "only root may trace or profile, as that shows the names of "
				   "all users' files");
	} else if (ending) {
		end_consumer(tracer, request);
		control_conn_reply(conn, must(json_object()));
	} else if ((error = start_consumer(tracer, conn, request, profile)) != NULL) {
		control_conn_error(conn, error);
	}
	return true;
}

void
tracer_stop(struct tracer *tracer)
{
	tracer->stopped = true;
	on_timer(-1, 0, tracer);
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		consumer_finish(tracer->consumers[i], true, clock_now());
	free_finished_consumers(tracer);
}
