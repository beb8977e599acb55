#include "proxy/writes/retained.h"

#include <search.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"

/* This estimates the memory of the extent itself, its tree node and malloc's headers. */
#define EXTENT_OVERHEAD 512

/* Ranges that overlap compare as equal. */
static int
compare_extents(const void *left, const void *right)
{
	struct byte_range a = ((const struct retained_extent *)left)->range;
	struct byte_range b = ((const struct retained_extent *)right)->range;

	return (a.first >= b.end) - (a.end <= b.first);
}

/* Each half of a split extent is charged for the whole buffer, as either may hold it last. */
static size_t
extent_cost(const struct retained_extent *extent)
{
	return extent->buffer->size + EXTENT_OVERHEAD;
}

static void
insert_extent(struct retained_data *data, struct retained_extent *extent)
{
	struct retained_list *list = extent->list;

	must(tsearch(extent, &data->tree, compare_extents));
	TAILQ_INSERT_TAIL(&list->extents, extent, entry);
	list->bytes += extent_cost(extent);
	if (list->total != NULL)
		*list->total += extent_cost(extent);
	mem_budget_retain(data->budget, data->export, extent_cost(extent));
}

static void
remove_extent(struct retained_data *data, struct retained_extent *extent)
{
	struct retained_list *list = extent->list;

	tdelete(extent, &data->tree, compare_extents);
	TAILQ_REMOVE(&list->extents, extent, entry);
	list->bytes -= extent_cost(extent);
	if (list->total != NULL)
		*list->total -= extent_cost(extent);
	mem_budget_release_retained(data->budget, data->export, extent_cost(extent));
	buffer_release(extent->buffer);
	free(extent);
}

void
retained_add(struct retained_data *data, struct retained_list *list, const struct call *write,
	     uint32_t count)
{
	const WRITE3args *args = &write->args.write;
	struct retained_extent *extent;

	if (count == 0 || args->offset > UINT64_MAX - count)
		return;
	extent = must(malloc(sizeof(*extent)));
	*extent = (struct retained_extent){ .list = list,
					    .range = { args->offset, args->offset + count },
					    .buffer = buffer_hold(write->record),
					    .data = args->data.data_val,
					    .writer = write->caller };
	/* A slice of a WRITE has no buffer of its own, so its data is copied. */
	if (extent->buffer == NULL) {
		extent->buffer = must(buffer_copy(args->data.data_val, count));
		extent->data = extent->buffer->data;
	}
	insert_extent(data, extent);
}

struct retained_extent *
retained_find(const struct retained_data *data, struct byte_range range)
{
	struct retained_extent key, **found;

	if (range.first >= range.end || data->tree == NULL)
		return NULL;
	key.range = range;
	found = tfind(&key, &data->tree, compare_extents);
	return found != NULL ? *found : NULL;
}

/* retained_find() returns the match nearest the root, so this recurses no deeper than the tree. */
bool
retained_any(const struct retained_data *data, struct byte_range range,
	     bool (*predicate)(const struct retained_extent *extent))
{
	const struct retained_extent *extent = retained_find(data, range);

	return extent != NULL &&
	       (predicate(extent) ||
		retained_any(data, (struct byte_range){ range.first, extent->range.first },
			     predicate) ||
		retained_any(data, (struct byte_range){ extent->range.end, range.end }, predicate));
}

static void
advance_start(struct retained_extent *extent, uint64_t first)
{
	extent->data += first - extent->range.first;
	extent->range.first = first;
}

void
retained_trim(struct retained_data *data, struct retained_extent *extent, struct byte_range range)
{
	bool keeps_head = extent->range.first < range.first;
	bool keeps_tail = extent->range.end > range.end;

	if (keeps_head && keeps_tail) {
		struct retained_extent *tail = must(malloc(sizeof(*tail)));

		*tail = *extent;
		buffer_hold(tail->buffer);
		advance_start(tail, range.end);
		extent->range.end = range.first;
		insert_extent(data, tail);
	} else if (keeps_head) {
		extent->range.end = range.first;
	} else if (keeps_tail) {
		advance_start(extent, range.end);
	} else {
		remove_extent(data, extent);
	}
}

void
retained_drop(struct retained_data *data, struct retained_list *list)
{
	struct retained_extent *extent, *next;

	for (extent = TAILQ_FIRST(&list->extents); extent != NULL; extent = next) {
		next = TAILQ_NEXT(extent, entry);
		if (!extent->rewriting)
			remove_extent(data, extent);
	}
}
