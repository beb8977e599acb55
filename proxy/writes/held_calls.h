/*
 * Lists the mutations of one export that have had to wait for a fence, in order of arrival.
 *
 * A later mutation that conflicts with a listed one waits behind it. The program that sent the
 * earlier call may have been killed meanwhile, and NFS does not tell us. Without this order, its
 * call could run late and undo newer work.
 *
 * Any thread may call these functions.
 */
#ifndef PROXY_WRITES_HELD_CALLS_H
#define PROXY_WRITES_HELD_CALLS_H

#include <sys/queue.h>

#include "proxy/fence/fences.h"

struct held_calls;

/* The caller sets `subject`, and zeroes the rest. */
struct held_mutation {
	TAILQ_ENTRY(held_mutation) entry;
	const struct fence_subject *subject;
	bool listed;
};

struct held_calls *held_calls_new(void);
void held_calls_free(struct held_calls *calls);

/* Returns whether `mutation` conflicts with an earlier one in the list. */
bool held_calls_must_wait(struct held_calls *calls, const struct held_mutation *mutation);

/* Both are idempotent. A mutation stays in the list until it is answered. */
void held_calls_add(struct held_calls *calls, struct held_mutation *mutation);
void held_calls_remove(struct held_calls *calls, struct held_mutation *mutation);

/* Returns the total size of the data of the listed WRITEs. */
uint64_t held_calls_bytes(const struct held_calls *calls);

#endif
