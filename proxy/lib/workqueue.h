/* A thread for work that may block, such as a disk write or a DNS look-up. Main thread. */
#ifndef PROXY_LIB_WORKQUEUE_H
#define PROXY_LIB_WORKQUEUE_H

#include <event2/event.h>
#include <stdbool.h>

struct workqueue;

/* Exits the program if it gets no thread or file descriptor, so it is only for start-up. */
struct workqueue *workqueue_new(struct event_base *base, const char *name);

/*
 * Finishes the jobs, and any that their done() adds. If that takes more than a second, it returns
 * false and frees nothing, and may be called again.
 */
bool workqueue_free(struct workqueue *queue);

/* Runs work() on the thread, after all earlier jobs, and then done() on the loop. */
void workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *),
		   void *argument);

#endif
