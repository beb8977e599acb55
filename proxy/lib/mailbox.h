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

/* Runs the queued messages first. The event loop must have ended, or be this thread's. */
void mailbox_free(struct mailbox *mailbox);

/* Runs messages after the event loop has ended. Returns false if none came within `timeout`. */
bool mailbox_wait(struct mailbox *mailbox, int64_t timeout);

/*
 * Runs the queued messages that have this `argument`, so that its owner can free it. The event loop
 * must have ended.
 */
void mailbox_flush(struct mailbox *mailbox, const void *argument);

/* Any thread may post, without blocking. The functions run in the order of posting. */
void mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument);

#endif
