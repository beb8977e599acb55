/*
 * Keeps conflicting mutations in their order of arrival once one of them has had to wait. Otherwise
 * the delayed mutation could run after a later one, and undo what a client was told is done. The
 * caller provides the locking.
 */
#ifndef PROXY_LIMITS_MUTATION_ORDER_H
#define PROXY_LIMITS_MUTATION_ORDER_H

#include <sys/queue.h>

#include "nfs/changes.h"

/*
 * The bytes of a file that a mutation touches, or a whole file or directory. `object` is a hash of
 * the handle, and a collision only causes a needless wait.
 */
struct order_range {
	uint64_t object;
	struct byte_range bytes;
};

struct order_entry {
	TAILQ_ENTRY(order_entry) list;
	struct order_range ranges[2];
	unsigned range_count; /* 0 unless the entry is in the order */
	unsigned blockers;    /* number of earlier entries that conflict with it */
};

TAILQ_HEAD(mutation_order, order_entry);

/*
 * Appends a mutation to `order`, and counts its blockers. Any other call is left out, and conflicts
 * with nothing.
 */
void mutation_order_add(struct mutation_order *order, struct order_entry *entry,
			size_t export_index, const struct call *call);

/* The caller must first decrement `blockers` in the later entries that conflict with `entry`. */
void mutation_order_remove(struct mutation_order *order, struct order_entry *entry);

/* These return the nearest entry before or after `from` that conflicts with `entry`, or NULL. */
struct order_entry *mutation_order_prev_conflict(const struct order_entry *entry,
						 struct order_entry *from);
struct order_entry *mutation_order_next_conflict(const struct order_entry *entry,
						 struct order_entry *from);

#endif
