/*
 * The mutations of one export that have had to wait for a fence, in the order of their arrival. A
 * later call that conflicts with one waits behind it. Its program may have been killed meanwhile,
 * of which we hear nothing, and it would otherwise undo what has been done since. Any thread.
 */
#ifndef PROXY_WRITES_HELD_CALLS_H
#define PROXY_WRITES_HELD_CALLS_H

#include <sys/queue.h>

#include "proxy/fence/fences.h"

struct held_calls;

/* Starts as zeros, but for `subject`. */
struct held_mutation {
	TAILQ_ENTRY(held_mutation) entry;
	const struct fence_subject *subject;
	bool listed;
};

struct held_calls *held_calls_new(void);
void held_calls_free(struct held_calls *calls);

/* Whether an earlier mutation that has not been answered conflicts with this one. */
bool held_calls_must_wait(struct held_calls *calls, const struct held_mutation *mutation);

/* Both do nothing the second time. A mutation stays listed until it is answered. */
void held_calls_add(struct held_calls *calls, struct held_mutation *mutation);
void held_calls_remove(struct held_calls *calls, struct held_mutation *mutation);

/* The data of the WRITEs among them. */
uint64_t held_calls_bytes(const struct held_calls *calls);

#endif
