#include "proxy/metrics/http_limits.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdbool.h>
#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define MAX_CONNS 16               /* the oldest is closed for a new one */
#define CONN_TIMEOUT (10 * SECOND) /* Prometheus's default scrape timeout */
#define MAX_RECEIVED 65536
#define REAP_INTERVAL (250 * MILLISECOND)

/*
 * evhttp does not report that it has closed a connection, so we hold a reference to each
 * bufferevent and poll it.
 */
struct http_conn {
	struct bufferevent *stream; /* NULL for a free entry */
	struct evbuffer_cb_entry *input_callback;
	int64_t deadline;
	size_t received;
};

struct http_limits {
	struct event *timer;
	struct http_conn conns[MAX_CONNS];
};

/* When evhttp closes a connection, bufferevent_free() clears its callbacks. */
static bool
conn_is_open(const struct http_conn *conn)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(conn->stream, NULL, NULL, &on_event, NULL);
	return on_event != NULL;
}

static void
close_conn(struct http_conn *conn)
{
	if (conn_is_open(conn))
		bufferevent_trigger_event(conn->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	evbuffer_remove_cb_entry(bufferevent_get_input(conn->stream), conn->input_callback);
	bufferevent_decref(conn->stream);
	*conn = (struct http_conn){ 0 };
}

/*
 * Closes expired connections. Returns a free entry if there is one, and otherwise the one that
 * expires first.
 */
static struct http_conn *
reap_conns(struct http_limits *limits)
{
	struct http_conn *first = limits->conns;
	int64_t now = clock_now();

	for (struct http_conn *conn = first; conn < limits->conns + MAX_CONNS; conn++) {
		if (conn->stream != NULL && (now >= conn->deadline || !conn_is_open(conn)))
			close_conn(conn);
		if (conn->deadline < first->deadline)
			first = conn;
	}
	return first;
}

static void
schedule_reap(struct http_limits *limits)
{
	struct timeval delay = clock_timeval(REAP_INTERVAL);

	if (!evtimer_pending(limits->timer, NULL))
		evtimer_add(limits->timer, &delay);
}

static void
on_reap_timer(evutil_socket_t fd, short what, void *argument)
{
	struct http_limits *limits = argument;

	(void)fd, (void)what;
	reap_conns(limits);
	for (size_t i = 0; i < MAX_CONNS; i++)
		if (limits->conns[i].stream != NULL)
			schedule_reap(limits);
}

/*
 * This limit is needed because evhttp keeps reading while it replies, and accepts a chunk header of
 * any length.
 */
static void
on_received(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
	struct http_conn *conn = argument;

	(void)input;
	conn->received += change->n_added;
	if (conn->received > MAX_RECEIVED) {
		bufferevent_disable(conn->stream, EV_READ);
		conn->deadline = 1;
	}
}

static struct bufferevent *
new_conn(struct event_base *base, void *argument)
{
	struct http_limits *limits = argument;
	struct http_conn *conn = reap_conns(limits);

	if (conn->stream != NULL)
		close_conn(conn);
	conn->stream = must(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
	conn->input_callback =
		must(evbuffer_add_cb(bufferevent_get_input(conn->stream), on_received, conn));
	conn->deadline = clock_now() + CONN_TIMEOUT;
	bufferevent_incref(conn->stream);
	schedule_reap(limits);
	return conn->stream;
}

struct http_limits *
http_limits_new(struct event_base *base, struct evhttp *http)
{
	struct http_limits *limits = NEW(struct http_limits);

	limits->timer = must(evtimer_new(base, on_reap_timer, limits));
	evhttp_set_bevcb(http, new_conn, limits);
	return limits;
}

void
http_limits_free(struct http_limits *limits)
{
	for (size_t i = 0; i < MAX_CONNS; i++)
		if (limits->conns[i].stream != NULL)
			close_conn(&limits->conns[i]);
	event_free(limits->timer);
	free(limits);
}
