/*
 * Keeps changes that touch the same thing in their order of arrival, once one of them has had to
 * wait. Else it could land after a later one, and undo what a client was told is done. Pure.
 */
#ifndef PROXY_LIMITS_ORDER_H
#define PROXY_LIMITS_ORDER_H

#include <sys/queue.h>

#include "nfs/call.h"

/* Bytes of a file, or all of a file or directory. A collision of hashes costs only a wait. */
struct reach {
	uint64_t object;
	uint64_t first, last;
};

struct step {
	TAILQ_ENTRY(step) entry;
	struct reach reaches[2];
	unsigned reach_count; /* 0 unless it is in the order */
	unsigned blockers;    /* earlier steps that clash with it */
};

TAILQ_HEAD(order, step);

/* Puts a change last. Any other call stays out, and clashes with nothing. */
void order_add(struct order *order, struct step *step, size_t export, struct call *call);

/* The caller first takes it off the blockers of the later steps that it clashes with. */
void order_remove(struct order *order, struct step *step);

/* The nearest step before or after `from` that clashes with `step`, or NULL. */
struct step *order_earlier(const struct step *step, struct step *from);
struct step *order_later(const struct step *step, struct step *from);

#endif
