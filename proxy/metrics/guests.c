#include "proxy/metrics/guests.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdbool.h>
#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

#define MAX_GUESTS 16          /* past it, the oldest makes room */
#define MAX_STAY (10 * SECOND) /* for which Prometheus waits, by default */
#define MAX_RECEIVED 65536
#define SWEEP (250 * MILLISECOND)

/* evhttp does not tell when it drops a connection, so we hold each too, and look. */
struct guest {
	struct bufferevent *stream; /* NULL for a free place */
	struct evbuffer_cb_entry *meter;
	int64_t leave_at;
	size_t received;
};

struct guests {
	struct event *sweep;
	struct guest places[MAX_GUESTS];
};

/* bufferevent_free() takes the callbacks away. */
static bool
is_served(const struct guest *guest)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(guest->stream, NULL, NULL, &on_event, NULL);
	return on_event != NULL;
}

static void
see_off(struct guest *guest)
{
	if (is_served(guest))
		bufferevent_trigger_event(guest->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	evbuffer_remove_cb_entry(bufferevent_get_input(guest->stream), guest->meter);
	bufferevent_decref(guest->stream);
	*guest = (struct guest){ 0 };
}

/* Returns a free place if there is one, and otherwise the guest who is next to leave. */
static struct guest *
sweep(struct guests *guests)
{
	struct guest *first = guests->places;
	int64_t now = clock_now();

	for (struct guest *guest = first; guest < guests->places + MAX_GUESTS; guest++) {
		if (guest->stream != NULL && (now >= guest->leave_at || !is_served(guest)))
			see_off(guest);
		if (guest->leave_at < first->leave_at)
			first = guest;
	}
	return first;
}

static void
schedule_sweep(struct guests *guests)
{
	struct timeval delay = clock_timeval(SWEEP);

	if (!evtimer_pending(guests->sweep, NULL))
		evtimer_add(guests->sweep, &delay);
}

static void
on_sweep(evutil_socket_t fd, short what, void *argument)
{
	struct guests *guests = argument;

	(void)fd, (void)what;
	sweep(guests);
	for (size_t i = 0; i < MAX_GUESTS; i++)
		if (guests->places[i].stream != NULL)
			schedule_sweep(guests);
}

/* evhttp goes on reading while it replies, and takes a chunk's header of any length. */
static void
on_received(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
	struct guest *guest = argument;

	(void)input;
	guest->received += change->n_added;
	if (guest->received > MAX_RECEIVED) {
		bufferevent_disable(guest->stream, EV_READ);
		guest->leave_at = 1;
	}
}

static struct bufferevent *
welcome(struct event_base *base, void *argument)
{
	struct guests *guests = argument;
	struct guest *guest = sweep(guests);

	if (guest->stream != NULL)
		see_off(guest);
	guest->stream = must(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
	guest->meter =
		must(evbuffer_add_cb(bufferevent_get_input(guest->stream), on_received, guest));
	guest->leave_at = clock_now() + MAX_STAY;
	bufferevent_incref(guest->stream);
	schedule_sweep(guests);
	return guest->stream;
}

struct guests *
guests_new(struct event_base *base, struct evhttp *http)
{
	struct guests *guests = NEW(struct guests);

	guests->sweep = must(evtimer_new(base, on_sweep, guests));
	evhttp_set_bevcb(http, welcome, guests);
	return guests;
}

void
guests_free(struct guests *guests)
{
	for (size_t i = 0; i < MAX_GUESTS; i++)
		if (guests->places[i].stream != NULL)
			see_off(&guests->places[i]);
	event_free(guests->sweep);
	free(guests);
}
