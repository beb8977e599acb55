/*
 * Looks a range up in the index, and lists the pieces of it that are in memory and on disks. Any
 * thread may call these functions, with no shard locked.
 */
#ifndef PROXY_BLOCKS_READ_PLAN_H
#define PROXY_BLOCKS_READ_PLAN_H

#include "proxy/blocks/index.h"

/* A range in more pieces counts as missing, and its fetch replaces them with one extent. */
#define PLAN_MAX_PIECES 32

enum read_plan_status {
	PLAN_FOUND,
	PLAN_MISSING,
	PLAN_LOADING,
	PLAN_OTHER_VERSION,
};

/* A read_piece is one extent's part of the range. location.range is that whole extent. */
struct read_piece {
	uint64_t offset;
	uint32_t size;
	struct buffer *buffer; /* held; NULL if the piece is only on a disk */
	char *data;
	struct disk_location location;
};

struct read_plan {
	enum read_plan_status status;
	/* These are set for PLAN_LOADING. */
	uint64_t fill_id;
	bool loading_from_disk;

	/* These are set for PLAN_FOUND, if a label was given. */
	bool on_disk;      /* some piece is only on a disk */
	bool unread;       /* some piece was read ahead, and this is its first use */
	bool from_nas;     /* some unread piece was read ahead from the NAS */
	bool needs_record; /* some resident piece has no record on a disk */
	unsigned count;
	struct read_piece pieces[PLAN_MAX_PIECES];
};

/*
 * Sets plan->status. If `label` is NULL, no pieces are listed. Otherwise a range that is found
 * counts as used, its file gets that label, and the plan holds the pieces' buffers until
 * read_plan_clear().
 */
void read_plan_make(struct block_index *index, struct cache_range range,
		    const struct file_label *label, msec32_t now, struct read_plan *plan);
void read_plan_clear(struct read_plan *plan);

#endif
