#include "proxy/lib/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/startup.h"

struct mailbox_message {
	STAILQ_ENTRY(mailbox_message) entry;
	void (*function)(void *);
	void *argument;
};

/* This wakes one event loop. All mailboxes of that loop share it. */
struct mailbox_wakeup {
	LIST_ENTRY(mailbox_wakeup) entry;
	unsigned refcount; /* protected by wakeups_lock */
	struct event_base *base;
	struct event *readable;
	int fd;

	pthread_mutex_t lock; /* protects the fields below, and each mailbox's messages */
	pthread_cond_t posted;
	TAILQ_HEAD(, mailbox) ready; /* the mailboxes that have messages */
	size_t ready_count;
};

struct mailbox {
	TAILQ_ENTRY(mailbox) entry;
	struct mailbox_wakeup *wakeup;
	STAILQ_HEAD(, mailbox_message) messages;
};

static pthread_mutex_t wakeups_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mailbox_wakeup) wakeups;

/*
 * The caller holds wakeup->lock, which is released before the messages run. A message may free its
 * mailbox.
 */
static void
deliver_and_unlock(struct mailbox *mailbox)
{
	struct mailbox_message *message = STAILQ_FIRST(&mailbox->messages), *next;

	if (message != NULL) {
		TAILQ_REMOVE(&mailbox->wakeup->ready, mailbox, entry);
		mailbox->wakeup->ready_count--;
	}
	STAILQ_INIT(&mailbox->messages);
	pthread_mutex_unlock(&mailbox->wakeup->lock);
	for (; message != NULL; message = next) {
		next = STAILQ_NEXT(message, entry);
		message->function(message->argument);
		free(message);
	}
}

static void
wakeup_release(struct mailbox_wakeup *wakeup)
{
	bool last;

	pthread_mutex_lock(&wakeups_lock);
	if ((last = --wakeup->refcount == 0))
		LIST_REMOVE(wakeup, entry);
	pthread_mutex_unlock(&wakeups_lock);
	if (!last)
		return;
	event_free(wakeup->readable);
	close(wakeup->fd);
	pthread_cond_destroy(&wakeup->posted);
	pthread_mutex_destroy(&wakeup->lock);
	free(wakeup);
}

/*
 * Serves only as many mailboxes as are ready now, so that other events get their turn. A later post
 * makes the eventfd readable again.
 */
static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct mailbox_wakeup *wakeup = argument;
	eventfd_t posts;

	(void)what;
	eventfd_read(fd, &posts);
	pthread_mutex_lock(&wakeup->lock);
	for (size_t remaining = wakeup->ready_count; remaining > 0 && wakeup->ready_count > 0;
	     remaining--) {
		deliver_and_unlock(TAILQ_FIRST(&wakeup->ready));
		pthread_mutex_lock(&wakeup->lock);
	}
	pthread_mutex_unlock(&wakeup->lock);
}

/* The caller holds wakeups_lock. */
static struct mailbox_wakeup *
wakeup_new(struct event_base *base)
{
	struct mailbox_wakeup *wakeup = NEW(struct mailbox_wakeup);
	pthread_condattr_t monotonic;

	wakeup->base = base;
	if ((wakeup->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		startup_fail("open a file descriptor", errno);
	wakeup->readable =
		must(event_new(base, wakeup->fd, EV_READ | EV_PERSIST, on_readable, wakeup));
	event_add(wakeup->readable, NULL);
	pthread_mutex_init(&wakeup->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&wakeup->posted, &monotonic);
	pthread_condattr_destroy(&monotonic);
	TAILQ_INIT(&wakeup->ready);
	LIST_INSERT_HEAD(&wakeups, wakeup, entry);
	return wakeup;
}

struct mailbox *
mailbox_new(struct event_base *base)
{
	struct mailbox *mailbox = NEW(struct mailbox);

	STAILQ_INIT(&mailbox->messages);
	pthread_mutex_lock(&wakeups_lock);
	LIST_FOREACH(mailbox->wakeup, &wakeups, entry)
		if (mailbox->wakeup->base == base)
			break;
	if (mailbox->wakeup == NULL)
		mailbox->wakeup = wakeup_new(base);
	mailbox->wakeup->refcount++;
	pthread_mutex_unlock(&wakeups_lock);
	return mailbox;
}

void
mailbox_free(struct mailbox *mailbox)
{
	while (mailbox_wait(mailbox, 0))
		continue;
	wakeup_release(mailbox->wakeup);
	free(mailbox);
}

bool
mailbox_wait(struct mailbox *mailbox, int64_t timeout)
{
	struct mailbox_wakeup *wakeup = mailbox->wakeup;
	int64_t until = clock_now() + timeout;
	struct timespec deadline = { until / SECOND, until % SECOND };
	bool posted;

	pthread_mutex_lock(&wakeup->lock);
	while (STAILQ_EMPTY(&mailbox->messages) && timeout > 0 &&
	       pthread_cond_timedwait(&wakeup->posted, &wakeup->lock, &deadline) == 0)
		continue;
	posted = !STAILQ_EMPTY(&mailbox->messages);
	deliver_and_unlock(mailbox);
	return posted;
}

void
mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument)
{
	struct mailbox_wakeup *wakeup = mailbox->wakeup;
	struct mailbox_message *message = NEW(struct mailbox_message);

	message->function = function;
	message->argument = argument;
	pthread_mutex_lock(&wakeup->lock);
	if (STAILQ_EMPTY(&mailbox->messages)) {
		TAILQ_INSERT_TAIL(&wakeup->ready, mailbox, entry);
		wakeup->ready_count++;
		eventfd_write(wakeup->fd, 1);
		pthread_cond_broadcast(&wakeup->posted);
	}
	STAILQ_INSERT_TAIL(&mailbox->messages, message, entry);
	pthread_mutex_unlock(&wakeup->lock);
}
