/*
 * A mailbox lets any thread have a function run on another thread's event loop. Each worker has
 * one, which all its stages share.
 */
#ifndef PROXY_LIB_MAILBOX_H
#define PROXY_LIB_MAILBOX_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct mailbox;

/* Exits the program if it cannot open an eventfd, so call it only at startup. */
struct mailbox *mailbox_new(struct event_base *base);

/*
 * Runs the messages that are still queued. The event loop must have ended, or belong to the calling
 * thread.
 */
void mailbox_free(struct mailbox *mailbox);

/*
 * Waits up to `timeout` for messages and runs them, for use after the event loop has ended. Returns
 * false if none arrived.
 */
bool mailbox_wait(struct mailbox *mailbox, int64_t timeout);

/*
 * Runs the queued messages that have this `argument`, so that its owner can free it. The event loop
 * must have ended.
 */
void mailbox_flush(struct mailbox *mailbox, const void *argument);

/*
 * Any thread may post. This never blocks, and the functions run in the order in which they were
 * posted.
 */
void mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument);

#endif
