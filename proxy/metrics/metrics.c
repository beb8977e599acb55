#include "proxy/metrics/metrics.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/config/listen_address.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/metrics/http_limits.h"

#define MAX_HEADERS 8192
#define BACKLOG 64

struct metrics {
	struct event_base *base;
	struct evhttp *http;
	struct http_limits *limits;
	struct metrics_pages *pages;

	union address address;              /* zeroed while off */
	struct evhttp_bound_socket *socket; /* NULL while off */
	struct event *tick;
};

/*
 * Pauses the listener, which would spin without free file descriptors. evhttp owns the callback's
 * argument, so a periodic on_tick() resumes it.
 */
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
	const struct metrics *metrics = argument;

	(void)fd, (void)what;
	evconnlistener_enable(evhttp_bound_socket_get_listener(metrics->socket));
}

/*
 * Returns a listening socket, or a negated errno. [::] accepts IPv4 too, whatever the host's
 * default.
 */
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
	event_del(metrics->tick);
	metrics->socket = NULL;
	memset(&metrics->address, 0, sizeof(metrics->address));
}

/* Returns 0, or an errno with nothing changed. */
static int
listen_at(struct metrics *metrics, const union address *address)
{
	struct timeval interval = clock_timeval(SECOND);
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
	metrics->limits = http_limits_new(base, metrics->http);
	metrics->pages = metrics_pages_new(metrics->http, source);
	metrics->tick = must(event_new(base, -1, EV_PERSIST, on_tick, metrics));
	return metrics;
}

void
metrics_free(struct metrics *metrics)
{
	event_free(metrics->tick);
	http_limits_free(metrics->limits);
	evhttp_free(metrics->http);
	metrics_pages_free(metrics->pages);
	free(metrics);
}
