#include "proxy/base/acceptor.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"

#define REST (100 * MILLISECOND)

struct acceptor {
	struct evconnlistener *listener;
	struct event *rested;
	acceptor_callback *accepted;
	void *context;
};

static void
on_accepted(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *from, int size,
	    void *argument)
{
	struct acceptor *acceptor = argument;

	(void)listener, (void)size;
	acceptor->accepted(acceptor->context, fd, from);
}

static void
on_error(struct evconnlistener *listener, void *argument)
{
	struct acceptor *acceptor = argument;
	struct timeval rest = clock_timeval(REST);
	int error = errno;

	log_rarely("cannot accept a connection: %s", ERROR_TEXT(error));
	evconnlistener_disable(listener);
	evtimer_add(acceptor->rested, &rest);
}

static void
on_rested(evutil_socket_t fd, short what, void *listener)
{
	(void)fd, (void)what;
	evconnlistener_enable(listener);
}

struct acceptor *
acceptor_new(struct event_base *base, int fd, acceptor_callback *accepted, void *context)
{
	struct acceptor *acceptor = NEW(struct acceptor);

	acceptor->accepted = accepted;
	acceptor->context = context;
	acceptor->listener =
		must(evconnlistener_new(base, on_accepted, acceptor, LEV_OPT_CLOSE_ON_EXEC, 0, fd));
	acceptor->rested = must(evtimer_new(base, on_rested, acceptor->listener));
	evconnlistener_set_error_cb(acceptor->listener, on_error);
	return acceptor;
}

void
acceptor_free(struct acceptor *acceptor)
{
	event_free(acceptor->rested);
	evconnlistener_free(acceptor->listener);
	free(acceptor);
}
