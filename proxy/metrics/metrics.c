#include "proxy/metrics/metrics.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/config/listen_address.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/metrics/prometheus.h"

#define MAX_HEADERS 8192
#define BACKLOG 64
#define TICK (250 * MILLISECOND)

/* evhttp limits a connection only by an idle timeout, which every byte restarts. */
#define MAX_CONNS 16               /* the oldest is closed for a new one */
#define CONN_TIMEOUT (10 * SECOND) /* Prometheus's default scrape timeout */
#define MAX_RECEIVED 65536

#define PLAIN_TYPE "text/plain; charset=utf-8"

/*
 * The main thread also probes the links, so it must not be kept busy with reports. The pages are
 * cached for IDLE_FACTOR times as long as they took to make, but for at most MAX_AGE.
 */
#define IDLE_FACTOR 9
#define MAX_AGE SECOND

/* evhttp does not report a closed connection, so we hold on to each bufferevent and poll it. */
struct http_conn {
	struct bufferevent *stream; /* NULL for a free entry */
	struct evbuffer_cb_entry *input_callback;
	int64_t deadline;
	size_t received;
};

struct metrics {
	struct event_base *base;
	struct evhttp *http;
	struct http_conn conns[MAX_CONNS];

	struct metrics_source source;
	char *metrics_text;
	char *unready_text; /* a line for each export that is down */
	int64_t stale_at;   /* when those two must be made again */

	union address address;              /* zeroed while off */
	struct evhttp_bound_socket *socket; /* NULL while off */
	struct event *tick;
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

/* Closes expired connections. Returns a free entry, or else the one that expires first. */
static struct http_conn *
reap_conns(struct metrics *metrics)
{
	struct http_conn *first = metrics->conns;
	int64_t now = clock_now();

	for (struct http_conn *conn = first; conn < metrics->conns + MAX_CONNS; conn++) {
		if (conn->stream != NULL && (now >= conn->deadline || !conn_is_open(conn)))
			close_conn(conn);
		if (conn->deadline < first->deadline)
			first = conn;
	}
	return first;
}

/* evhttp keeps reading while it replies, and accepts a chunk header of any length. */
static void
on_received(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
	struct http_conn *conn = argument;

	(void)input;
	conn->received += change->n_added;
	if (conn->received > MAX_RECEIVED) {
		bufferevent_disable(conn->stream, EV_READ);
		conn->deadline = 1; /* expired; 0 would mean a free entry */
	}
}

static struct bufferevent *
new_conn(struct event_base *base, void *argument)
{
	struct metrics *metrics = argument;
	struct http_conn *conn = reap_conns(metrics);

	if (conn->stream != NULL)
		close_conn(conn);
	conn->stream = must(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
	conn->input_callback =
		must(evbuffer_add_cb(bufferevent_get_input(conn->stream), on_received, conn));
	conn->deadline = clock_now() + CONN_TIMEOUT;
	bufferevent_incref(conn->stream);
	return conn->stream;
}

static void
write_unready(json_t *report, FILE *out)
{
	const json_t *exports = json_object_get(report, "exports");

	for (size_t i = 0; i < json_array_size(exports); i++) {
		const char *name, *health;

		if (json_unpack(json_array_get(exports, i), "{s:s, s:s}", "name", &name, "health",
				&health) == 0 &&
		    strcmp(health, "down") == 0)
			fprintf(out, "%s has no link that is up; nfsplus-status says why\n",
				ESCAPED(name));
	}
}

static void
render_page(char **text, void (*write)(json_t *report, FILE *out), json_t *report)
{
	size_t size;
	FILE *out;

	free(*text);
	out = must(open_memstream(text, &size));
	write(report, out);
	fclose(out);
	must(*text);
}

static void
refresh_pages(struct metrics *metrics)
{
	int64_t began_at = clock_now(), now;
	json_t *report;

	if (began_at < metrics->stale_at)
		return;
	report = metrics->source.report(metrics->source.context);
	json_object_set_new(report, "workers_alive",
			    json_boolean(metrics->source.alive(metrics->source.context)));
	render_page(&metrics->metrics_text, prometheus_write, report);
	render_page(&metrics->unready_text, write_unready, report);
	json_decref(report);
	now = clock_now();
	metrics->stale_at = now + MIN(IDLE_FACTOR * (now - began_at), MAX_AGE);
}

/* Each connection serves one request, so that its lifetime can be limited. */
static void
send_page(struct evhttp_request *request, int code, const char *type, const char *text)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", type);
	evhttp_add_header(headers, "Connection", "close");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_send_reply(request, code, NULL, NULL);
}

static void
on_metrics(struct evhttp_request *request, void *argument)
{
	struct metrics *metrics = argument;

	refresh_pages(metrics);
	send_page(request, HTTP_OK, PROMETHEUS_CONTENT_TYPE, metrics->metrics_text);
}

static void
on_livez(struct evhttp_request *request, void *argument)
{
	const struct metrics *metrics = argument;

	if (metrics->source.alive(metrics->source.context))
		send_page(request, HTTP_OK, PLAIN_TYPE, "ok\n");
	else
		send_page(request, HTTP_SERVUNAVAIL, PLAIN_TYPE,
			  "a worker thread is stuck; restart nfsplusd\n");
}

static void
on_readyz(struct evhttp_request *request, void *argument)
{
	struct metrics *metrics = argument;

	refresh_pages(metrics);
	if (metrics->unready_text[0] == '\0')
		send_page(request, HTTP_OK, PLAIN_TYPE, "ok\n");
	else
		send_page(request, HTTP_SERVUNAVAIL, PLAIN_TYPE, metrics->unready_text);
}

static void
on_other(struct evhttp_request *request, void *argument)
{
	(void)argument;
	send_page(request, HTTP_NOTFOUND, PLAIN_TYPE,
		  "no such page; there are /metrics, /livez and /readyz\n");
}

/* Without free file descriptors the listener would spin, so it pauses until on_tick(). */
static void
on_accept_error(struct evconnlistener *listener, void *http)
{
	int error = errno;

	(void)http;
	log_ratelimited("cannot accept a connection for metrics: %s", ERROR_TEXT(error));
	evconnlistener_disable(listener);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct metrics *metrics = argument;

	(void)fd, (void)what;
	reap_conns(metrics);
	if (metrics->socket != NULL)
		evconnlistener_enable(evhttp_bound_socket_get_listener(metrics->socket));
}

/* Returns a listening socket or a negated errno. [::] takes IPv4 too, whatever the default. */
static int
open_socket(const union address *address)
{
	static const int on = 1, off = 0;
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (address->any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	if (bind(fd, &address->any, address_size(address)) == 0 && listen(fd, BACKLOG) == 0)
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static void
stop_listening(struct metrics *metrics)
{
	if (metrics->socket != NULL)
		evhttp_del_accept_socket(metrics->http, metrics->socket);
	metrics->socket = NULL;
	memset(&metrics->address, 0, sizeof(metrics->address));
}

/* Returns 0, or an errno with nothing changed. */
static int
listen_at(struct metrics *metrics, const union address *address)
{
	struct timeval interval = clock_timeval(TICK);
	struct evconnlistener *listener;
	int fd = open_socket(address);

	if (fd < 0)
		return -fd;
	stop_listening(metrics);
	listener = must(evconnlistener_new(metrics->base, NULL, NULL,
					   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
	evconnlistener_set_error_cb(listener, on_accept_error);
	metrics->socket = must(evhttp_bind_listener(metrics->http, listener));
	metrics->address = *address;
	event_add(metrics->tick, &interval);
	return 0;
}

/*
 * A move between one address and all addresses on the same port conflicts with our own listener,
 * which must then be closed first.
 */
static int
move_to(struct metrics *metrics, const union address *address)
{
	union address old = metrics->address;
	int error = listen_at(metrics, address);

	if (error != EADDRINUSE || address_port(address) != address_port(&old))
		return error;
	stop_listening(metrics);
	error = listen_at(metrics, address);
	if (error != 0 && listen_at(metrics, &old) != 0)
		log_error("metrics are off, as another program has just taken their port; reload "
			  "with another");
	return error;
}

static const char *
listen_hint(int error)
{
	if (error == EADDRINUSE)
		return "stop the program that has that port, or give another";
	if (error == EACCES)
		return "give a port above 1023";
	return "give an address of this host, or 0.0.0.0 for all";
}

char *
metrics_update(struct metrics *metrics, const struct config *config)
{
	const union address *wanted = &config->metrics;
	char text[LISTEN_ADDRESS_TEXT_SIZE], *errmsg;
	int error;

	if (address_equal(wanted, &metrics->address) &&
	    address_port(wanted) == address_port(&metrics->address))
		return NULL;
	if (wanted->any.sa_family == AF_UNSPEC) {
		stop_listening(metrics);
		return NULL;
	}
	listen_address_format(wanted, text);
	error = move_to(metrics, wanted);
	if (error == 0) {
		log_info("serving metrics at http://%s/metrics", text);
		return NULL;
	}
	if (asprintf(&errmsg, "metrics in [proxy]: cannot listen at %s: %s; %s", text,
		     ERROR_TEXT(error), listen_hint(error)) < 0)
		errmsg = NULL;
	return must(errmsg);
}

struct metrics *
metrics_new(struct event_base *base, struct metrics_source source)
{
	struct metrics *metrics = NEW(struct metrics);

	metrics->base = base;
	metrics->http = must(evhttp_new(base));
	evhttp_set_max_headers_size(metrics->http, MAX_HEADERS);
	evhttp_set_max_body_size(metrics->http, 0);
	evhttp_set_bevcb(metrics->http, new_conn, metrics);
	metrics->source = source;
	evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_cb(metrics->http, "/metrics", on_metrics, metrics);
	evhttp_set_cb(metrics->http, "/livez", on_livez, metrics);
	evhttp_set_cb(metrics->http, "/readyz", on_readyz, metrics);
	evhttp_set_gencb(metrics->http, on_other, NULL);
	metrics->tick = must(event_new(base, -1, EV_PERSIST, on_tick, metrics));
	return metrics;
}

void
metrics_free(struct metrics *metrics)
{
	event_free(metrics->tick);
	for (size_t i = 0; i < MAX_CONNS; i++)
		if (metrics->conns[i].stream != NULL)
			close_conn(&metrics->conns[i]);
	evhttp_free(metrics->http);
	free(metrics->metrics_text);
	free(metrics->unready_text);
	free(metrics);
}
