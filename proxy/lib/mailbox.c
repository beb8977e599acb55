#include "proxy/lib/mailbox.h"

#include <errno.h>
#include <poll.h>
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

STAILQ_HEAD(mailbox_queue, mailbox_message);

struct mailbox {
	int fd; /* an eventfd, written when `messages` stops being empty */
	struct event *readable;
	pthread_mutex_t lock; /* protects `messages` */
	struct mailbox_queue messages;
};

/* Runs and frees a list of messages. Returns false if it was empty. */
static bool
run_messages(struct mailbox_queue *messages)
{
	struct mailbox_message *message = STAILQ_FIRST(messages), *next;
	bool any = message != NULL;

	for (; message != NULL; message = next) {
		next = STAILQ_NEXT(message, entry);
		message->function(message->argument);
		free(message);
	}
	return any;
}

/*
 * Runs the messages that are queued now. Those that they post wait for the next pass, so that other
 * events get their turn. A message may free the mailbox.
 */
static bool
deliver(struct mailbox *mailbox)
{
	struct mailbox_queue messages = STAILQ_HEAD_INITIALIZER(messages);
	eventfd_t posts;

	eventfd_read(mailbox->fd, &posts);
	pthread_mutex_lock(&mailbox->lock);
	STAILQ_CONCAT(&messages, &mailbox->messages);
	pthread_mutex_unlock(&mailbox->lock);
	return run_messages(&messages);
}

static void
on_readable(evutil_socket_t fd, short what, void *mailbox)
{
	(void)fd, (void)what;
	deliver(mailbox);
}

struct mailbox *
mailbox_new(struct event_base *base)
{
	struct mailbox *mailbox = NEW(struct mailbox);

	if ((mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		startup_fail("open a file descriptor", errno);
	mailbox->readable =
		must(event_new(base, mailbox->fd, EV_READ | EV_PERSIST, on_readable, mailbox));
	event_add(mailbox->readable, NULL);
	pthread_mutex_init(&mailbox->lock, NULL);
	STAILQ_INIT(&mailbox->messages);
	return mailbox;
}

void
mailbox_free(struct mailbox *mailbox)
{
	while (deliver(mailbox))
		continue;
	event_free(mailbox->readable);
	close(mailbox->fd);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

bool
mailbox_wait(struct mailbox *mailbox, int64_t timeout)
{
	struct pollfd readable = { .fd = mailbox->fd, .events = POLLIN };
	int64_t deadline = clock_now() + timeout;

	while (!deliver(mailbox)) {
		if ((timeout = deadline - clock_now()) <= 0)
			return false;
		poll(&readable, 1, (int)(timeout / MILLISECOND) + 1);
	}
	return true;
}

void
mailbox_flush(struct mailbox *mailbox, const void *argument)
{
	struct mailbox_queue all = STAILQ_HEAD_INITIALIZER(all);
	struct mailbox_queue matching = STAILQ_HEAD_INITIALIZER(matching);
	struct mailbox_message *message;

	pthread_mutex_lock(&mailbox->lock);
	STAILQ_CONCAT(&all, &mailbox->messages);
	while ((message = STAILQ_FIRST(&all)) != NULL) {
		struct mailbox_queue *queue =
			message->argument == argument ? &matching : &mailbox->messages;

		STAILQ_REMOVE_HEAD(&all, entry);
		STAILQ_INSERT_TAIL(queue, message, entry);
	}
	pthread_mutex_unlock(&mailbox->lock);
	run_messages(&matching);
}

void
mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument)
{
	struct mailbox_message *message = NEW(struct mailbox_message);

	message->function = function;
	message->argument = argument;
	pthread_mutex_lock(&mailbox->lock);
	if (STAILQ_EMPTY(&mailbox->messages))
		eventfd_write(mailbox->fd, 1);
	STAILQ_INSERT_TAIL(&mailbox->messages, message, entry);
	pthread_mutex_unlock(&mailbox->lock);
}
