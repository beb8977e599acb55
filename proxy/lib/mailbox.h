/* Has an event loop run a function on behalf of another thread. */
#ifndef PROXY_LIB_MAILBOX_H
#define PROXY_LIB_MAILBOX_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct mailbox;

/*
 * The first mailbox of a loop takes a file descriptor, and exits the program without one, so it is
 * made at start-up and freed last, outside the loop. Further ones take none.
 */
struct mailbox *mailbox_new(struct event_base *base);

/* Runs what is still waiting. The loop must have ended, or be this thread's. */
void mailbox_free(struct mailbox *mailbox);

/* In place of a loop that has ended: runs what is posted next, or returns false after `span`. */
bool mailbox_wait(struct mailbox *mailbox, int64_t timeout);

/* Any thread. Never waits; functions run in the order of posting. */
void mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument);

#endif
