/* Finds where the bytes of a READ lie. Any thread. */
#ifndef PROXY_BLOCKS_PLAN_H
#define PROXY_BLOCKS_PLAN_H

#include "proxy/blocks/index.h"

/* A range in more pieces counts as missing, and the fetch then joins them. */
#define PLAN_MAX_PIECES 32

enum finding {
	FOUND,
	FOUND_MISSING,
	FOUND_LOADING,
	FOUND_OTHER_VERSION,
};

struct piece {
	uint64_t offset;
	uint32_t size;
	struct buffer *buffer; /* held; NULL for one on a disk */
	char *data;
	struct location location;
};

struct plan {
	enum finding finding;
	/* Of FOUND_LOADING. */
	uint64_t ticket;
	bool from_disk;

	/* Of FOUND. */
	bool on_disk;    /* some piece is only there */
	bool read_ahead; /* some piece is used for the first time */
	bool fetched;    /* and came from the NAS for that */
	bool diskless;   /* some resident has no record yet; its range is in its location */
	unsigned count;
	struct piece pieces[PLAN_MAX_PIECES];
};

/* Only with a label are the pieces taken and counted as used. plan_clear() must then follow. */
void plan_make(struct index *index, struct range range, const struct label *label, moment now,
	       struct plan *plan);
void plan_clear(struct plan *plan);

#endif
