/*
 * A workqueue is one thread for work that may block, such as a disk write or a DNS lookup. Only the
 * main thread may call these functions.
 */
#ifndef PROXY_LIB_WORKQUEUE_H
#define PROXY_LIB_WORKQUEUE_H

#include <event2/event.h>
#include <stdbool.h>

struct workqueue;

/*
 * `base` is the main thread's event loop, and `name` names the thread. This exits the program if it
 * gets no thread or file descriptor, so call it only at startup.
 */
struct workqueue *workqueue_new(struct event_base *base, const char *name);

/*
 * Waits for all work, including any that done() callbacks add, and frees the queue. If that takes
 * more than a second, it returns false and frees nothing. It may then be called again.
 */
bool workqueue_free(struct workqueue *queue);

/* Runs work() on the queue's thread after all earlier work, and then done() on the event loop. */
void workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *),
		   void *argument);

#endif
