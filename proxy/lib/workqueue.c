#include "proxy/lib/workqueue.h"

#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"

/* A thread that is stuck in a system call must not keep the daemon from exiting. */
#define STOP_TIMEOUT SECOND

struct workqueue {
	pthread_t thread;
	struct event_base *base;
	struct mailbox *submitted;
	struct mailbox *finished;
	size_t pending; /* items whose done() has not run yet */
};

struct work_item {
	struct workqueue *queue;
	void (*work)(void *);
	void (*done)(void *);
	void *argument;
};

static void *
thread_main(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

struct workqueue *
workqueue_new(struct event_base *base, const char *name)
{
	struct workqueue *queue = NEW(struct workqueue);

	queue->base = must(event_base_new());
	queue->submitted = mailbox_new(queue->base);
	queue->finished = mailbox_new(base);
	queue->thread = thread_start(name, thread_main, queue->base);
	return queue;
}

static void
stop_loop(void *base)
{
	event_base_loopbreak(base);
}

bool
workqueue_free(struct workqueue *queue)
{
	int64_t deadline = clock_now() + STOP_TIMEOUT;

	while (queue->pending > 0)
		if (!mailbox_wait(queue->finished, deadline - clock_now()))
			return false;
	mailbox_post(queue->submitted, stop_loop, queue->base);
	pthread_join(queue->thread, NULL);
	mailbox_free(queue->finished);
	mailbox_free(queue->submitted);
	event_base_free(queue->base);
	free(queue);
	return true;
}

static void
finish_item(void *argument)
{
	struct work_item *item = argument;

	item->queue->pending--;
	item->done(item->argument);
	free(item);
}

static void
run_item(void *argument)
{
	struct work_item *item = argument;

	item->work(item->argument);
	mailbox_post(item->queue->finished, finish_item, item);
}

void
workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *), void *argument)
{
	struct work_item *item = NEW(struct work_item);

	*item = (struct work_item){ queue, work, done, argument };
	queue->pending++;
	mailbox_post(queue->submitted, run_item, item);
}
