/*
 * Copies of a file's written data that the NAS has not committed yet. Extents never overlap, so
 * each holds the latest bytes of its range. They count against `buffers`. One thread at a time.
 */
#ifndef PROXY_WRITES_RETAINED_H
#define PROXY_WRITES_RETAINED_H

#include <sys/queue.h>

#include "proxy/core/footprint.h"
#include "proxy/core/mem_budget.h"

/* Extents that one COMMIT will make stable. */
struct retained_list {
	TAILQ_HEAD(, retained_extent) extents;
	uint64_t bytes;          /* of memory */
	_Atomic uint64_t *total; /* or NULL; a sum that follows `bytes` */
};

struct retained_extent {
	TAILQ_ENTRY(retained_extent) entry;
	struct retained_list *list;
	struct byte_range range;
	struct buffer *buffer;
	char *data; /* in `buffer`, from range.first on */
	struct credential writer;
	bool rewriting;
};

/* One file's extents, by offset. */
struct retained_data {
	struct mem_budget *budget;
	size_t export; /* its index */
	void *tree;
};

/* Keeps the first `count` bytes of the WRITE, whose range must be free. */
void retained_add(struct retained_data *data, struct retained_list *list, const struct call *write,
		  uint32_t count);

/* Returns any extent that overlaps the range, or NULL. */
struct retained_extent *retained_find(const struct retained_data *data, struct byte_range range);

/* Whether the test holds for an extent that overlaps the range. */
bool retained_any(const struct retained_data *data, struct byte_range range,
		  bool (*predicate)(const struct retained_extent *extent));

/* Forgets the part of the extent that lies in the range. This may free it, or split it in two. */
void retained_trim(struct retained_data *data, struct retained_extent *extent,
		   struct byte_range range);

/* Forgets all extents of the list but those that are being written again. */
void retained_drop(struct retained_data *data, struct retained_list *list);

#endif
