/*
 * Keeps a copy of a file's written data until the NAS has committed it.
 *
 * Each extent is in the file's tree, by offset, and in the list of one batch (see unstable.h).
 * Extents never overlap, so each holds the latest bytes of its range. Their memory is charged to
 * `buffers`.
 *
 * The caller must serialize the calls for one file.
 */
#ifndef PROXY_WRITES_RETAINED_H
#define PROXY_WRITES_RETAINED_H

#include <sys/queue.h>

#include "proxy/core/footprint.h"
#include "proxy/core/mem_budget.h"

/* This lists the extents that one COMMIT will make stable. */
struct retained_list {
	TAILQ_HEAD(, retained_extent) extents;
	uint64_t bytes;          /* memory charged for the extents */
	_Atomic uint64_t *total; /* if not NULL, a sum that is updated along with `bytes` */
};

struct retained_extent {
	TAILQ_ENTRY(retained_extent) entry;
	struct retained_list *list;
	struct byte_range range;
	struct buffer *buffer;
	char *data; /* points into `buffer`, at the byte for range.first */
	struct credential writer;
	bool rewriting;
};

/* This holds all extents of one file, in a tsearch(3) tree. */
struct retained_data {
	struct mem_budget *budget;
	size_t export; /* the export's index */
	void *tree;
};

/* Retains the first `count` bytes of `write`. No extent may overlap that range. */
void retained_add(struct retained_data *data, struct retained_list *list, const struct call *write,
		  uint32_t count);

/* Returns any one extent that overlaps `range`, or NULL. */
struct retained_extent *retained_find(const struct retained_data *data, struct byte_range range);

/* Returns whether `predicate` is true for some extent that overlaps `range`. */
bool retained_any(const struct retained_data *data, struct byte_range range,
		  bool (*predicate)(const struct retained_extent *extent));

/* Removes the part of `extent` that lies in `range`. This may free the extent, or split it. */
void retained_trim(struct retained_data *data, struct retained_extent *extent,
		   struct byte_range range);

/* Frees all extents of `list`, except those that have `rewriting` set. */
void retained_drop(struct retained_data *data, struct retained_list *list);

#endif
