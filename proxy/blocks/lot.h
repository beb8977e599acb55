/*
 * How data gets into the index. A lot is staked out for it first, so that equal misses wait, and so
 * that a change to the file, which removes the lot, keeps the late data out. Any thread.
 */
#ifndef PROXY_BLOCKS_LOT_H
#define PROXY_BLOCKS_LOT_H

#include "proxy/blocks/index.h"

enum errand {
	FOR_CLIENT, /* its READ has room of its own in `buffers` */
	FOR_STREAM, /* also loads what is only on a disk */
	FOR_KEEPS,  /* takes no guest for cached */
	FOR_MEMORY, /* a record that a client has just read, and nothing else */
};

struct wish {
	struct range range; /* within one block */
	struct label label;
	enum errand errand;
	uint64_t datasets;
	bool on_disk;                  /* FOR_KEEPS: memory alone will not do */
	uint64_t ticket;               /* 0 only to look */
	const struct location *record; /* FOR_MEMORY */
	int64_t sent_at;               /* of a reply that is here already; else 0 */
};

enum staking {
	STAKED,
	STAKE_NEEDLESS, /* all of it is there */
	STAKE_NO_ROOM,  /* or no ticket */
	STAKE_LOADING,  /* FOR_KEEPS: the lot has the ticket to wait for */
	STAKE_DISKLESS, /* FOR_KEEPS: the lot has the range of a resident without a record */
};

struct lot {
	struct range range;
	struct label label;
	uint64_t ticket;
	uint32_t borrowed;
	struct location location; /* with no shelf unless it is on a disk */
};

/* What has come for a lot, and what is to become of it. */
struct harvest {
	struct buffer *buffer;
	char *data;
	uint32_t size; /* no more than the lot's */
	bool resident; /* its room has been taken */
	bool writing, unread;
};

/* Stakes out the first part of the range that is missing. */
enum staking lot_stake(struct index *index, const struct wish *wish, moment now, struct lot *lot);

/* Either ends the lot. The first returns whether the data is in the index. */
bool lot_fill(struct index *index, struct lot *lot, const struct harvest *harvest, moment now);
void lot_abandon(struct index *index, struct lot *lot);

static inline uint32_t
harvest_cost(const struct harvest *harvest)
{
	return harvest->buffer->size + INDEX_COPY_COST;
}

#endif
