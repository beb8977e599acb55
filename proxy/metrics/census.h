/*
 * What each recent user has asked of one worker. Only that worker's thread writes a census, and any
 * may report on it.
 */
#ifndef PROXY_METRICS_CENSUS_H
#define PROXY_METRICS_CENSUS_H

#include <jansson.h>

#include "proxy/metrics/counter.h"

#define CENSUS_REPORTED 256

/* Four times the room that those need, so that they hardly ever fill a row. */
#define CENSUS_ROWS 128
#define CENSUS_COLUMNS 8

struct census_entry {
	_Atomic uint32_t turn; /* odd while the entry passes to another user */
	_Atomic uint32_t uid;
	_Atomic int64_t seen_at; /* 0 for a free entry */
	_Atomic uint64_t calls, nas_calls, bytes_read, bytes_written;
};

/* All zeros is an empty one. */
struct census {
	struct census_entry rows[CENSUS_ROWS][CENSUS_COLUMNS];
};

/* A new user may take the place of one who has not been seen for longer than the rest of a row. */
struct census_entry *census_find(struct census *census, uint32_t uid, int64_t now);

/* The sums over several workers for the users seen last, by uid. */
json_t *census_report(const struct census *const *censuses, unsigned count);

#endif
