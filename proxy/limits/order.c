#include "proxy/limits/order.h"

#include <sys/param.h>

#include "nfs/handle.h"

static void
add_reach(struct step *step, size_t export, const nfs_fh3 *object)
{
	step->reaches[step->reach_count++] =
		(struct reach){ handle_hash(object) + export, 0, UINT64_MAX };
}

static bool
clash(const struct step *a, const struct step *b)
{
	for (const struct reach *x = a->reaches; x < a->reaches + a->reach_count; x++)
		for (const struct reach *y = b->reaches; y < b->reaches + b->reach_count; y++)
			if (x->object == y->object && x->first <= y->last && y->first <= x->last)
				return true;
	return false;
}

/* A change of a name takes its whole directory, as it does in the client's kernel. */
void
order_add(struct order *order, struct step *step, size_t export, struct call *call)
{
	const WRITE3args *write = &call->args.write;
	const nfs_fh3 *second = call_second_handle(call);

	if (!proc_mutates(call->proc))
		return;
	add_reach(step, export, &call->args.handle);
	if (second != NULL)
		add_reach(step, export, second);
	if (call->proc->id == NFS3_WRITE) {
		step->reaches[0].first = write->offset;
		step->reaches[0].last =
			write->offset + MIN(MAX(write->count, 1) - 1, UINT64_MAX - write->offset);
	}
	TAILQ_INSERT_TAIL(order, step, entry);
	for (struct step *other = step; (other = order_earlier(step, other)) != NULL;)
		step->blockers++;
}

void
order_remove(struct order *order, struct step *step)
{
	if (step->reach_count > 0)
		TAILQ_REMOVE(order, step, entry);
	step->reach_count = 0;
}

struct step *
order_earlier(const struct step *step, struct step *from)
{
	if (step->reach_count == 0)
		return NULL;
	do
		from = TAILQ_PREV(from, order, entry);
	while (from != NULL && !clash(step, from));
	return from;
}

struct step *
order_later(const struct step *step, struct step *from)
{
	if (step->reach_count == 0)
		return NULL;
	do
		from = TAILQ_NEXT(from, entry);
	while (from != NULL && !clash(step, from));
	return from;
}
