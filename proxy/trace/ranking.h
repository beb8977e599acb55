/*
 * Sums by user or directory, in bounded memory. A newcomer to a full table takes the place of a
 * quiet row and inherits its claim to stay but not its sums (Space-Saving; Metwally, Agrawal and
 * El Abbadi, 2005). So the busy stay, and no figure is too high. One thread at a time.
 */
#ifndef PROXY_TRACE_RANKING_H
#define PROXY_TRACE_RANKING_H

#include "proxy/trace/event.h"

#define RANKING_ROWS 8192

struct rank {
	uint64_t key;
	uint64_t claim; /* 0 for a free row */
	struct sums sums;
	char *label;  /* the caller's to set, from malloc(); NULL at first */
	bool settled; /* likewise; false at first */
};

/* All zeros is empty. */
struct ranking {
	struct rank rows[RANKING_ROWS];
	bool overflowed; /* some figures may be too low */
};

void ranking_clear(struct ranking *ranking);
struct rank *ranking_add(struct ranking *ranking, uint64_t key, struct sums sums);

/* Puts the rows with the most calls first, and returns how many are in use. None may follow. */
size_t ranking_sort(struct ranking *ranking);

#endif
