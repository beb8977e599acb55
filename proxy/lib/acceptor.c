#include "proxy/lib/acceptor.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The socket stays readable after a failed accept(), so it is ignored for this long. */
#define ACCEPT_BACKOFF (100 * MILLISECOND)

/* libevent's evconnlistener has no such limit, so a flood would starve the other events. */
#define MAX_ACCEPTS_PER_EVENT 16

struct acceptor {
	struct event *readable, *backoff_timer;
	acceptor_callback *callback;
	void *context;
	bool keeps_spare;
	int spare_fd; /* -1 while none is reserved */
};

/* Unlike a dup(), an open file of its own helps against ENFILE as well as EMFILE. */
static void
open_spare(struct acceptor *acceptor)
{
	if (acceptor->keeps_spare && acceptor->spare_fd < 0)
		acceptor->spare_fd = eventfd(0, EFD_CLOEXEC);
}

static int
accept_one(struct acceptor *acceptor, int listener, struct sockaddr_storage *from)
{
	for (;;) {
		int fd = accept4(listener, (struct sockaddr *)from, &(socklen_t){ sizeof(*from) },
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0 || !fd_shortage_check_errno(errno) || acceptor->spare_fd < 0)
			return fd;
		close(acceptor->spare_fd);
		acceptor->spare_fd = -1;
	}
}

static void
back_off(struct acceptor *acceptor, int error)
{
	struct timeval delay = clock_timeval(ACCEPT_BACKOFF);

	log_ratelimited("cannot accept a connection: %s", ERROR_TEXT(error));
	event_del(acceptor->readable);
	evtimer_add(acceptor->backoff_timer, &delay);
}

static void
on_readable(evutil_socket_t listener, short what, void *argument)
{
	struct acceptor *acceptor = argument;

	(void)what;
	for (int i = 0; i < MAX_ACCEPTS_PER_EVENT; i++) {
		struct sockaddr_storage from;
		int fd = accept_one(acceptor, listener, &from);

		if (fd < 0) {
			if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
				back_off(acceptor, errno);
			open_spare(acceptor);
			return;
		}
		acceptor->callback(acceptor->context, fd, (struct sockaddr *)&from);
	}
}

static void
on_backoff_end(evutil_socket_t fd, short what, void *readable)
{
	(void)fd, (void)what;
	event_add(readable, NULL);
}

struct acceptor *
acceptor_new(struct event_base *base, int fd, acceptor_callback *callback, void *context)
{
	struct acceptor *acceptor = NEW(struct acceptor);

	acceptor->callback = callback;
	acceptor->context = context;
	acceptor->spare_fd = -1;
	acceptor->readable = must(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, acceptor));
	acceptor->backoff_timer = must(evtimer_new(base, on_backoff_end, acceptor->readable));
	event_add(acceptor->readable, NULL);
	return acceptor;
}

void
acceptor_free(struct acceptor *acceptor)
{
	event_free(acceptor->backoff_timer);
	event_free(acceptor->readable);
	if (acceptor->spare_fd >= 0)
		close(acceptor->spare_fd);
	free(acceptor);
}

void
acceptor_keep_spare(struct acceptor *acceptor)
{
	acceptor->keeps_spare = true;
	open_spare(acceptor);
}

void
acceptor_close(struct acceptor *acceptor, int fd)
{
	close(fd);
	open_spare(acceptor);
}
