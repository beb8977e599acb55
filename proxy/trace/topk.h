/*
 * Totals by key, for the busiest keys, in bounded memory. In a full table, a new key replaces the
 * lightest row of its set, and inherits that row's weight but not its totals (Space-Saving;
 * Metwally, Agrawal and El Abbadi, 2005). So busy keys stay, and no total is too high. One thread
 * at a time may use a table.
 */
#ifndef PROXY_TRACE_TOPK_H
#define PROXY_TRACE_TOPK_H

#include "proxy/core/trace_event.h"

#define TOPK_ROWS 8192

struct topk_row {
	uint64_t key;
	uint64_t weight; /* 0 for a free row */
	struct trace_totals totals;
	char *label;      /* set by the caller, from malloc(); NULL in a new row */
	bool label_final; /* set by the caller; false in a new row */
};

/* A zeroed struct is an empty table. */
struct topk {
	struct topk_row rows[TOPK_ROWS];
	bool overflowed; /* rows were replaced, so some totals may be too low */
};

void topk_clear(struct topk *topk);

/* Adds `totals` to the row of `key`, and returns that row. */
struct topk_row *topk_add(struct topk *topk, uint64_t key, struct trace_totals totals);

/* Sorts the rows by calls, most first, and returns their number. No topk_add() may follow. */
size_t topk_sort(struct topk *topk);

#endif
