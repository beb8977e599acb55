/*
 * Keeps changes that touch the same thing in their order of arrival, once one of them has had to
 * wait. Else it could land after a later one, and undo what a client was told is done. Pure.
 */
#ifndef PROXY_LIMITS_MUTATION_ORDER_H
#define PROXY_LIMITS_MUTATION_ORDER_H

#include <sys/queue.h>

#include "nfs/call.h"

/* Bytes of a file, or all of a file or directory. A collision of hashes costs only a wait. */
struct order_range {
	uint64_t object;
	uint64_t first, last;
};

struct order_entry {
	TAILQ_ENTRY(order_entry) list;
	struct order_range ranges[2];
	unsigned range_count; /* 0 unless it is in the order */
	unsigned blockers;    /* earlier steps that clash with it */
};

TAILQ_HEAD(mutation_order, order_entry);

/* Puts a change last. Any other call stays out, and clashes with nothing. */
void mutation_order_add(struct mutation_order *order, struct order_entry *entry,
			size_t export_index, struct call *call);

/* The caller first takes it off the blockers of the later steps that it clashes with. */
void mutation_order_remove(struct mutation_order *order, struct order_entry *entry);

/* The nearest step before or after `from` that clashes with `step`, or NULL. */
struct order_entry *mutation_order_prev_conflict(const struct order_entry *entry,
						 struct order_entry *from);
struct order_entry *mutation_order_next_conflict(const struct order_entry *entry,
						 struct order_entry *from);

#endif
