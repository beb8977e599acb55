/* Finds where the bytes of a READ lie. Any thread. */
#ifndef PROXY_BLOCKS_READ_PLAN_H
#define PROXY_BLOCKS_READ_PLAN_H

#include "proxy/blocks/index.h"

/* A range in more pieces counts as missing, and the fetch then joins them. */
#define PLAN_MAX_PIECES 32

enum read_plan_status {
	PLAN_FOUND,
	PLAN_MISSING,
	PLAN_LOADING,
	PLAN_OTHER_VERSION,
};

struct read_piece {
	uint64_t offset;
	uint32_t size;
	struct buffer *buffer; /* held; NULL for one on a disk */
	char *data;
	struct disk_location location;
};

struct read_plan {
	enum read_plan_status status;
	/* Of PLAN_LOADING. */
	uint64_t fill_id;
	bool loading_from_disk;

	/* Of PLAN_FOUND. */
	bool on_disk;      /* some piece is only there */
	bool unread;       /* some piece is used for the first time */
	bool from_nas;     /* and came from the NAS for that */
	bool needs_record; /* some resident has no record yet; its range is in its location */
	unsigned count;
	struct read_piece pieces[PLAN_MAX_PIECES];
};

/* Only with a label are the pieces taken and counted as used. read_plan_clear() must then follow.
 */
void read_plan_make(struct block_index *index, struct cache_range range,
		    const struct file_label *label, msec32_t now, struct read_plan *plan);
void read_plan_clear(struct read_plan *plan);

#endif
