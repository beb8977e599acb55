#include "proxy/limits/mutation_order.h"

#include <sys/param.h>

#include "nfs/handle.h"

static void
add_range(struct order_entry *entry, size_t export_index, const nfs_fh3 *object)
{
	entry->ranges[entry->range_count++] =
		(struct order_range){ handle_hash(object) + export_index, { 0, UINT64_MAX } };
}

static bool
conflicts(const struct order_entry *a, const struct order_entry *b)
{
	for (const struct order_range *x = a->ranges; x < a->ranges + a->range_count; x++)
		for (const struct order_range *y = b->ranges; y < b->ranges + b->range_count; y++)
			if (x->object == y->object && byte_ranges_overlap(x->bytes, y->bytes))
				return true;
	return false;
}

/*
 * A change of a name covers its whole directory, as the directory lock does in the client's kernel.
 */
void
mutation_order_add(struct mutation_order *order, struct order_entry *entry, size_t export_index,
		   const struct call *call)
{
	struct changes changes = changes_of(call);

	if (changes.kind == CHANGE_NONE)
		return;
	add_range(entry, export_index, &call->args.handle);
	if (changes.other_dir != NULL)
		add_range(entry, export_index, changes.other_dir);
	if (call->proc->id == NFS3_WRITE) {
		/* An empty WRITE counts as one byte. */
		uint64_t first = MIN(changes.data.first, UINT64_MAX - 1);

		entry->ranges[0].bytes =
			(struct byte_range){ first, MAX(changes.data.end, first + 1) };
	}
	TAILQ_INSERT_TAIL(order, entry, list);
	for (struct order_entry *other = entry;
	     (other = mutation_order_prev_conflict(entry, other)) != NULL;)
		entry->blockers++;
}

void
mutation_order_remove(struct mutation_order *order, struct order_entry *entry)
{
	if (entry->range_count > 0)
		TAILQ_REMOVE(order, entry, list);
	entry->range_count = 0;
}

struct order_entry *
mutation_order_prev_conflict(const struct order_entry *entry, struct order_entry *from)
{
	if (entry->range_count == 0)
		return NULL;
	do
		from = TAILQ_PREV(from, mutation_order, list);
	while (from != NULL && !conflicts(entry, from));
	return from;
}

struct order_entry *
mutation_order_next_conflict(const struct order_entry *entry, struct order_entry *from)
{
	if (entry->range_count == 0)
		return NULL;
	do
		from = TAILQ_NEXT(from, list);
	while (from != NULL && !conflicts(entry, from));
	return from;
}
