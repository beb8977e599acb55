/*
 * Sums by user or directory, in bounded memory. A newcomer to a full table takes the place of a
 * quiet row and inherits its claim to stay but not its sums (Space-Saving; Metwally, Agrawal and
 * El Abbadi, 2005). So the busy stay, and no figure is too high. One thread at a time.
 */
#ifndef PROXY_TRACE_TOPK_H
#define PROXY_TRACE_TOPK_H

#include "proxy/core/trace_event.h"

#define TOPK_ROWS 8192

struct topk_row {
	uint64_t key;
	uint64_t weight; /* 0 for a free row */
	struct trace_totals totals;
	char *label;      /* the caller's to set, from malloc(); NULL at first */
	bool label_final; /* likewise; false at first */
};

/* All zeros is empty. */
struct topk {
	struct topk_row rows[TOPK_ROWS];
	bool overflowed; /* some figures may be too low */
};

void topk_clear(struct topk *topk);
struct topk_row *topk_add(struct topk *topk, uint64_t key, struct trace_totals totals);

/* Puts the rows with the most calls first, and returns how many are in use. None may follow. */
size_t topk_sort(struct topk *topk);

#endif
