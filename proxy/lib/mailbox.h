/* A mailbox lets any thread have a function run on another thread's event loop. */
#ifndef PROXY_LIB_MAILBOX_H
#define PROXY_LIB_MAILBOX_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct mailbox;

/*
 * The first mailbox of an event loop opens an eventfd, and exits the program if it cannot. So
 * create that one at startup and free it last, outside the loop. Later mailboxes of the loop share
 * its eventfd.
 */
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
 * Any thread may post. This never blocks, and the functions run in the order in which they were
 * posted.
 */
void mailbox_post(struct mailbox *mailbox, void (*function)(void *), void *argument);

#endif
