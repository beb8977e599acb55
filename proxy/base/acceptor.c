#include "proxy/base/acceptor.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"

#define REST (100 * MILLISECOND)

/* libevent's listener accepts until none is left, so a flood would keep all else from running. */
#define MAX_IN_A_TURN 16

struct acceptor {
	struct event *ready, *rested;
	acceptor_callback *accepted;
	void *context;
	bool keeps_spare;
	int spare; /* or -1 */
};

/* It is a file of its own, so closing it helps against the host's limit too. */
static void
open_spare(struct acceptor *acceptor)
{
	if (acceptor->keeps_spare && acceptor->spare < 0)
		acceptor->spare = eventfd(0, EFD_CLOEXEC);
}

static int
accept_one(struct acceptor *acceptor, int listener, struct sockaddr_storage *from)
{
	for (;;) {
		int fd = accept4(listener, (struct sockaddr *)from, &(socklen_t){ sizeof(*from) },
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0 || !descriptors_note_error(errno) || acceptor->spare < 0)
			return fd;
		close(acceptor->spare);
		acceptor->spare = -1;
	}
}

static void
rest(struct acceptor *acceptor, int error)
{
	struct timeval span = clock_timeval(REST);

	log_rarely("cannot accept a connection: %s", ERROR_TEXT(error));
	event_del(acceptor->ready);
	evtimer_add(acceptor->rested, &span);
}

static void
on_ready(evutil_socket_t listener, short what, void *argument)
{
	struct acceptor *acceptor = argument;

	(void)what;
	for (int i = 0; i < MAX_IN_A_TURN; i++) {
		struct sockaddr_storage from;
		int fd = accept_one(acceptor, listener, &from);

		if (fd < 0) {
			if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
				rest(acceptor, errno);
			open_spare(acceptor);
			return;
		}
		acceptor->accepted(acceptor->context, fd, (struct sockaddr *)&from);
	}
}

static void
on_rested(evutil_socket_t fd, short what, void *ready)
{
	(void)fd, (void)what;
	event_add(ready, NULL);
}

struct acceptor *
acceptor_new(struct event_base *base, int fd, acceptor_callback *accepted, void *context)
{
	struct acceptor *acceptor = NEW(struct acceptor);

	acceptor->accepted = accepted;
	acceptor->context = context;
	acceptor->spare = -1;
	acceptor->ready = must(event_new(base, fd, EV_READ | EV_PERSIST, on_ready, acceptor));
	acceptor->rested = must(evtimer_new(base, on_rested, acceptor->ready));
	event_add(acceptor->ready, NULL);
	return acceptor;
}

void
acceptor_free(struct acceptor *acceptor)
{
	event_free(acceptor->rested);
	event_free(acceptor->ready);
	if (acceptor->spare >= 0)
		close(acceptor->spare);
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
