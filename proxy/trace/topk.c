#include "proxy/trace/topk.h"

#include <stdlib.h>
#include <xxhash.h>

#define WAYS 16

void
topk_clear(struct topk *topk)
{
	for (size_t i = 0; i < TOPK_ROWS; i++)
		free(topk->rows[i].label);
}

static struct topk_row *
find_or_replace(struct topk *topk, uint64_t key)
{
	size_t first = XXH3_64bits(&key, sizeof(key)) % (TOPK_ROWS / WAYS) * WAYS;
	struct topk_row *set = &topk->rows[first], *lightest = set;

	for (struct topk_row *row = set; row < set + WAYS; row++) {
		if (row->weight == 0 || row->key == key)
			return row;
		if (row->weight < lightest->weight)
			lightest = row;
	}
	topk->overflowed = true;
	free(lightest->label);
	*lightest = (struct topk_row){ .weight = lightest->weight };
	return lightest;
}

struct topk_row *
topk_add(struct topk *topk, uint64_t key, struct trace_totals totals)
{
	struct topk_row *row = find_or_replace(topk, key);

	row->key = key;
	row->weight += totals.calls;
	trace_totals_add(&row->totals, totals);
	return row;
}

static int
compare_rows(const void *a, const void *b)
{
	const struct topk_row *first = a, *second = b;

	if (first->totals.calls != second->totals.calls)
		return first->totals.calls > second->totals.calls ? -1 : 1;
	return (first->key > second->key) - (first->key < second->key);
}

size_t
topk_sort(struct topk *topk)
{
	size_t count = 0;

	qsort(topk->rows, TOPK_ROWS, sizeof(struct topk_row), compare_rows);
	while (count < TOPK_ROWS && topk->rows[count].weight > 0)
		count++;
	return count;
}
