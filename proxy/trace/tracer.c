#include "proxy/trace/tracer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/trace/listener.h"
#include "proxy/trace/tap.h"

#define MAX_LISTENERS 8
#define MAX_SECONDS 1e9

#define PAUSE (20 * MILLISECOND)
#define BUSY_PAUSE MILLISECOND
#define BUSY_EVENTS (TAP_SLOTS / 32) /* in one round */

/* This thread also probes the links, so a round is short. */
#define MAX_ROUND (5 * MILLISECOND)
#define EVENTS_A_GLANCE 64 /* at the clock */

struct tracer {
	const struct service *service;
	struct event *timer;
	int64_t slow;
	int64_t round_at; /* when the last began */
	struct tap *taps[CONFIG_MAX_THREADS];
	unsigned tap_count;
	struct listener *listeners[MAX_LISTENERS];
	unsigned listener_count;
	json_int_t last_id;
	struct locator locator; /* while there are listeners */
	bool stopped;
};

static void
set_taps(struct tracer *tracer)
{
	for (unsigned i = 0; i < tracer->tap_count; i++)
		tap_set(tracer->taps[i], tracer->listener_count > 0, tracer->slow);
}

static void
schedule(struct tracer *tracer, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(tracer->timer, &timeout);
}

/* Frees the listeners that are done, and with the last all that tracing takes. */
static void
sweep(struct tracer *tracer)
{
	unsigned kept = 0, before = tracer->listener_count;

	for (unsigned i = 0; i < before; i++) {
		if (tracer->listeners[i]->visitor != NULL)
			tracer->listeners[kept++] = tracer->listeners[i];
		else
			listener_free(tracer->listeners[i]);
	}
	tracer->listener_count = kept;
	if (kept == 0 && before > 0) {
		set_taps(tracer);
		locator_clear(&tracer->locator);
	}
}

/*
 * A READ on one worker needs the name from the LOOKUP before it on another. An event is in its ring
 * before its reply is sent, so that LOOKUP is there if the READ ended before this round began.
 */
static struct tap *
earliest(struct tracer *tracer, int64_t until)
{
	struct tap *found = NULL;

	for (unsigned i = 0; i < tracer->tap_count; i++) {
		const struct trace_event *event = tap_peek(tracer->taps[i]);

		if (event != NULL && event->ended_at <= until) {
			found = tracer->taps[i];
			until = event->ended_at;
		}
	}
	return found;
}

static void
hand_on(struct tracer *tracer, const struct trace_event *event)
{
	bool named = false;
	struct site site;

	locator_learn(&tracer->locator, event);
	if (event->is_entry)
		return;
	for (unsigned i = 0; i < tracer->listener_count; i++)
		named |= listener_wants_names(tracer->listeners[i]);
	locator_find(&tracer->locator, event, named, &site);
	for (unsigned i = 0; i < tracer->listener_count; i++)
		listener_take(tracer->listeners[i], event, &site, &tracer->locator);
}

static void
hand_on_losses(struct tracer *tracer, int64_t since)
{
	for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++) {
		struct sums sums = { 0 };

		for (unsigned i = 0; i < tracer->tap_count; i++)
			sums_add(&sums, tap_take_loss(tracer->taps[i], proc));
		for (unsigned i = 0; i < tracer->listener_count; i++)
			if (tracer->listeners[i]->ends_at >= since)
				listener_take_loss(tracer->listeners[i], proc, sums);
	}
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct tracer *tracer = argument;
	int64_t now = clock_now(), reached = now;
	unsigned events = 0;
	struct tap *tap;

	(void)fd, (void)what;
	sweep(tracer);
	if (tracer->listener_count == 0)
		return;
	locator_next_round(&tracer->locator);
	hand_on_losses(tracer, tracer->round_at);
	tracer->round_at = now;
	while ((tap = earliest(tracer, now)) != NULL) {
		if (++events % EVENTS_A_GLANCE == 0 && clock_now() - now > MAX_ROUND) {
			reached = tap_peek(tap)->ended_at;
			break;
		}
		hand_on(tracer, tap_peek(tap));
		tap_pop(tap);
	}
	for (unsigned i = 0; i < tracer->listener_count; i++) {
		if (reached > tracer->listeners[i]->ends_at)
			listener_finish(tracer->listeners[i], false, now);
		else
			listener_flush(tracer->listeners[i], now);
	}
	sweep(tracer);
	schedule(tracer, tap != NULL || events > BUSY_EVENTS ? BUSY_PAUSE : PAUSE);
}

struct tracer *
tracer_new(struct event_base *base, const struct service *service)
{
	struct tracer *tracer = NEW(struct tracer);

	tracer->service = service;
	tracer->timer = must(evtimer_new(base, on_timer, tracer));
	tracer_update(tracer, service->config);
	return tracer;
}

void
tracer_free(struct tracer *tracer)
{
	for (unsigned i = 0; i < tracer->tap_count; i++)
		tap_free(tracer->taps[i]);
	event_free(tracer->timer);
	free(tracer);
}

struct tap *
tracer_add_tap(struct tracer *tracer)
{
	struct tap *tap = tap_new(tracer->service->meta);

	assert(tracer->tap_count < CONFIG_MAX_THREADS);
	tracer->taps[tracer->tap_count++] = tap;
	set_taps(tracer);
	return tap;
}

void
tracer_update(struct tracer *tracer, const struct config *config)
{
	tracer->slow = config->slow_call > 0 ? config->slow_call : TAP_NEVER;
	set_taps(tracer);
}

/* Returns why not, or NULL. */
static const char *
begin(struct tracer *tracer, struct visitor *visitor, const json_t *request, bool profile)
{
	const json_t *limit = json_object_get(request, "seconds");
	double seconds = json_number_value(limit);
	int64_t now = clock_now();
	struct filter filter;
	const char *cause =
		filter_read(&filter, request, tracer->service->config, tracer->service->exports);

	sweep(tracer);
	if (cause != NULL)
		return cause;
	if (limit != NULL && seconds <= 0)
		return "\"seconds\" must be a number above 0";
	if (tracer->stopped)
		return "nfsplusd is stopping";
	if (tracer->listener_count == MAX_LISTENERS)
		return "8 traces and profiles are running already; end one of them";
	if (tracer->listener_count == 0)
		locator_init(&tracer->locator, tracer->service->meta);
	else
		hand_on_losses(tracer, tracer->round_at); /* which are not the newcomer's */
	tracer->listeners[tracer->listener_count++] = listener_new(
		visitor, ++tracer->last_id, &filter, profile, now,
		limit != NULL ? now + (int64_t)(MIN(seconds, MAX_SECONDS) * SECOND) : INT64_MAX);
	set_taps(tracer);
	schedule(tracer, BUSY_PAUSE);
	return NULL;
}

/* The result follows once the calls up to now have been seen. */
static void
end(struct tracer *tracer, const json_t *request)
{
	json_int_t id = json_integer_value(json_object_get(request, "id"));
	int64_t now = clock_now();

	for (unsigned i = 0; i < tracer->listener_count; i++)
		if (tracer->listeners[i]->id == id)
			tracer->listeners[i]->ends_at = MIN(tracer->listeners[i]->ends_at, now);
}

bool
tracer_serve(struct tracer *tracer, struct visitor *visitor, const char *command,
	     const json_t *request)
{
	bool profile = strcmp(command, "profile") == 0, ending = strcmp(command, "trace-end") == 0;
	struct credential asker;
	const char *cause;

	if (!profile && !ending && strcmp(command, "trace") != 0)
		return false;
	if (!visitor_credential(visitor, &asker) || asker.uid != 0) {
		visitor_refuse(visitor,
			       "only root may trace or profile, as that shows the names of "
			       "all users' files");
	} else if (ending) {
		end(tracer, request);
		visitor_reply(visitor, must(json_object()));
	} else if ((cause = begin(tracer, visitor, request, profile)) != NULL) {
		visitor_refuse(visitor, cause);
	}
	return true;
}

void
tracer_stop(struct tracer *tracer)
{
	tracer->stopped = true;
	on_timer(-1, 0, tracer);
	for (unsigned i = 0; i < tracer->listener_count; i++)
		listener_finish(tracer->listeners[i], true, clock_now());
	sweep(tracer);
}
