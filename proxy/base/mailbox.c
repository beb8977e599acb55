#include "proxy/base/mailbox.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

struct letter {
	STAILQ_ENTRY(letter) entry;
	void (*function)(void *);
	void *argument;
};

struct mailbox {
	pthread_mutex_t lock;
	STAILQ_HEAD(, letter) letters;
	struct event *bell;
	int fd;
};

static void
deliver(evutil_socket_t fd, short what, void *argument)
{
	struct mailbox *mailbox = argument;
	struct letter *letter, *next;
	eventfd_t rings;

	(void)what;
	eventfd_read(fd, &rings);
	pthread_mutex_lock(&mailbox->lock);
	letter = STAILQ_FIRST(&mailbox->letters);
	STAILQ_INIT(&mailbox->letters);
	pthread_mutex_unlock(&mailbox->lock);
	for (; letter != NULL; letter = next) {
		next = STAILQ_NEXT(letter, entry);
		letter->function(letter->argument);
		free(letter);
	}
}

struct mailbox *
mailbox_new(struct event_base *base)
{
	struct mailbox *mailbox = NEW(struct mailbox);

	pthread_mutex_init(&mailbox->lock, NULL);
	STAILQ_INIT(&mailbox->letters);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	mailbox->bell = must(mailbox->fd < 0 ? NULL
					     : event_new(base, mailbox->fd, EV_READ | EV_PERSIST,
							 deliver, mailbox));
	event_add(mailbox->bell, NULL);
	return mailbox;
}

void
mailbox_free(struct mailbox *mailbox)
{
	deliver(mailbox->fd, EV_READ, mailbox);
	event_free(mailbox->bell);
	close(mailbox->fd);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

bool
mailbox_await(struct mailbox *mailbox, int64_t span)
{
	struct pollfd bell = { .fd = mailbox->fd, .events = POLLIN };
	int ready = poll(&bell, 1, span > 0 ? (int)(span / MILLISECOND) : 0);

	if (ready > 0)
		deliver(mailbox->fd, EV_READ, mailbox);
	return ready > 0 || (ready < 0 && errno == EINTR);
}

void
mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument)
{
	struct letter *letter = NEW(struct letter);

	letter->function = function;
	letter->argument = argument;
	pthread_mutex_lock(&mailbox->lock);
	STAILQ_INSERT_TAIL(&mailbox->letters, letter, entry);
	eventfd_write(mailbox->fd, 1);
	pthread_mutex_unlock(&mailbox->lock);
}
