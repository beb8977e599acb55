#include "proxy/trace/tracer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/core/trace_ring.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/slow_call.h"
#include "proxy/trace/trace_consumer.h"
#include "proxy/trace/trace_reads.h"

#define MAX_CONSUMERS 8
#define MAX_SECONDS 1e9

#define POLL_INTERVAL (20 * MILLISECOND)
#define BUSY_POLL_INTERVAL MILLISECOND
#define BUSY_EVENTS (TRACE_RING_SIZE / 32) /* a round with more than this is busy */

/* A round is kept short, because the main thread also probes the links. */
#define MAX_ROUND_TIME (5 * MILLISECOND)
#define EVENTS_PER_CLOCK_CHECK 64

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
			trace_consumer_free(tracer->consumers[i]);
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
		trace_consumer_add_name(tracer->consumers[i], event, &tracer->lookup);
	if (event->is_entry)
		return;
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		want_name |= trace_consumer_wants_names(tracer->consumers[i], event);
	path_lookup_find(&tracer->lookup, event, want_name, &location);
	for (unsigned i = 0; i < tracer->consumer_count; i++)
		trace_consumer_add_event(tracer->consumers[i], event, &location, &tracer->lookup);
}

static void
deliver_drops(struct tracer *tracer)
{
	for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++) {
		struct trace_totals totals = { 0 };

		for (unsigned i = 0; i < tracer->ring_count; i++)
			trace_totals_add(&totals, trace_ring_take_drops(tracer->rings[i], proc));
		for (unsigned i = 0; i < tracer->consumer_count; i++)
			if (tracer->consumers[i]->ends_at >= tracer->round_at)
				trace_consumer_add_dropped(tracer->consumers[i], proc, totals);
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
			trace_consumer_finish(tracer->consumers[i], false, now);
		else
			trace_consumer_flush(tracer->consumers[i], now);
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
	struct trace_ring *ring = trace_ring_new(slow_call_log, tracer->meta);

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
	const char *error = trace_filter_parse(&filter, request, tracer->active);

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
	consumer = trace_consumer_new(
		conn, ++tracer->last_id, &filter, profile, now,
		limit != NULL ? now + (int64_t)(MIN(seconds, MAX_SECONDS) * SECOND) : INT64_MAX);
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
		trace_consumer_finish(tracer->consumers[i], true, clock_now());
	free_finished_consumers(tracer);
}
