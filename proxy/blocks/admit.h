/* Decides whether data that has come stays, and in which tiers. Any thread. */
#ifndef PROXY_BLOCKS_ADMIT_H
#define PROXY_BLOCKS_ADMIT_H

#include "proxy/blocks/blocks_stage.h"

enum fill_reason {
	FILL_CLIENT,    /* its READ has room of its own in `buffers` */
	FILL_READAHEAD, /* also loads what is only on a disk */
	FILL_PRELOAD,   /* takes no guest for cached */
	FILL_PROMOTE,   /* a record that a client has just read, and nothing else */
};

struct fill_spec {
	struct cache_range range; /* within one block */
	struct file_label label;
	enum fill_reason reason;
	uint64_t datasets;
	bool needs_disk;                    /* FILL_PRELOAD: memory alone will not do */
	uint64_t fill_id;                   /* 0 only to look */
	const struct disk_location *record; /* FILL_PROMOTE */
	int64_t sent_at;                    /* of a reply that is here already; else 0 */
};

enum reserve_status {
	RESERVE_OK,
	RESERVE_CACHED,      /* all of it is there */
	RESERVE_NO_ROOM,     /* or no ticket */
	RESERVE_LOADING,     /* FILL_PRELOAD: the lot has the ticket to wait for */
	RESERVE_NOT_ON_DISK, /* FILL_PRELOAD: the lot has the range of a resident without a record
			      */
};

struct fill_reservation {
	struct cache_range range;
	struct file_label label;
	uint64_t fill_id;
	uint32_t borrowed;
	struct disk_location location; /* with no shelf unless it is on a disk */
};

/* What has come for a lot, and what is to become of it. */
struct fill_data {
	struct buffer *buffer;
	char *data;
	uint32_t size; /* no more than the lot's */
	bool resident; /* its room has been taken */
	bool writing, unread;
};

/* Stakes out the first part of the range that is missing. */
enum reserve_status admit_reserve(struct block_index *index, const struct fill_spec *spec,
				  msec32_t now, struct fill_reservation *reservation);

/* Either ends the lot. The first returns whether the data is in the index. */
bool admit_insert(struct block_index *index, struct fill_reservation *reservation,
		  const struct fill_data *fill_data, msec32_t now);
void admit_cancel(struct block_index *index, struct fill_reservation *reservation);

static inline uint32_t
fill_data_cost(const struct fill_data *fill_data)
{
	return fill_data->buffer->size + INDEX_COPY_COST;
}

/*
 * Fills the lot, which ends it. The harvest says only what has come, and whether it is unread.
 * Returns whether it is more than a guest.
 */
bool admit_data(struct blocks_shared *shared, struct fill_reservation *reservation,
		struct fill_data fill_data, enum evict_mode evict);

/* Has a resident written to a disk, if one will take it. */
void admit_to_disk(struct blocks_shared *shared, struct cache_range range,
		   const struct file_label *label, enum evict_mode evict);

/* Whether the label's data goes to a disk at present. */
bool admit_uses_disk(const struct blocks_shared *shared, const struct file_label *label);

/* Whether so much would be kept without evicting anything. */
bool admit_has_free_space(const struct blocks_shared *shared, const struct file_label *label,
			  uint32_t size);

#endif
