#include "proxy/trace/ranking.h"

#include <stdlib.h>
#include <xxhash.h>

#define WAYS 16

void
ranking_clear(struct ranking *ranking)
{
	for (size_t i = 0; i < RANKING_ROWS; i++)
		free(ranking->rows[i].label);
}

static struct rank *
row_for(struct ranking *ranking, uint64_t key)
{
	size_t first = XXH3_64bits(&key, sizeof(key)) % (RANKING_ROWS / WAYS) * WAYS;
	struct rank *set = &ranking->rows[first], *weakest = set;

	for (struct rank *row = set; row < set + WAYS; row++) {
		if (row->claim == 0 || row->key == key)
			return row;
		if (row->claim < weakest->claim)
			weakest = row;
	}
	ranking->overflowed = true;
	free(weakest->label);
	*weakest = (struct rank){ .claim = weakest->claim };
	return weakest;
}

struct rank *
ranking_add(struct ranking *ranking, uint64_t key, struct sums sums)
{
	struct rank *row = row_for(ranking, key);

	row->key = key;
	row->claim += sums.calls;
	sums_add(&row->sums, sums);
	return row;
}

static int
compare(const void *a, const void *b)
{
	const struct rank *first = a, *second = b;

	if (first->sums.calls != second->sums.calls)
		return first->sums.calls > second->sums.calls ? -1 : 1;
	return (first->key > second->key) - (first->key < second->key);
}

size_t
ranking_sort(struct ranking *ranking)
{
	size_t count = 0;

	qsort(ranking->rows, RANKING_ROWS, sizeof(struct rank), compare);
	while (count < RANKING_ROWS && ranking->rows[count].claim > 0)
		count++;
	return count;
}
