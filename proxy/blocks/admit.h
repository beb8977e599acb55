/*
 * Puts data into the block cache, and decides which tiers keep it. Any thread may call these
 * functions, with no shard locked.
 *
 * A fill takes two steps. Before the data is fetched, admit_reserve() adds a placeholder extent to
 * the index. When the data has arrived, admit_data() attaches it to the placeholder, or
 * admit_cancel() removes the placeholder.
 *
 * The placeholder has two uses. Other READs of the range find it, and wait for the fill instead of
 * fetching the same bytes. And a change to the file removes it, so that data which was fetched
 * before the change is discarded when it arrives.
 */
#ifndef PROXY_BLOCKS_ADMIT_H
#define PROXY_BLOCKS_ADMIT_H

#include "proxy/blocks/blocks_stage.h"

enum fill_reason {
	FILL_CLIENT,    /* a client's READ, which is already charged to `buffers` */
	FILL_READAHEAD, /* read-ahead, which also loads data that is only on a disk */
	FILL_REST,      /* prefetches the rest of a file that is being read in runs */
	FILL_PRELOAD,   /* a warm-up or prefetch, which fetches transient data again */
	FILL_PROMOTE,   /* copies into memory one record that a client has just read from a disk */
	FILL_WRITTEN,   /* a WRITE that the NAS has acknowledged; its version is made up */
};

/* A fill_spec tells admit_reserve() what to reserve. */
struct fill_spec {
	struct cache_range range; /* must lie within one block */
	struct file_label label;
	enum fill_reason reason;
	uint64_t datasets;
	bool needs_disk;  /* FILL_PRELOAD: data that is only in memory is not enough */
	bool is_warm;     /* FILL_PRELOAD: it counts as a read, and replaces a made-up version */
	bool is_written;  /* FILL_PRELOAD: it reads back what this host has written */
	uint64_t fill_id; /* from block_fill_register(); 0 to look without reserving */
	const struct disk_location *record; /* FILL_PROMOTE: the record that was read */
	/*
	 * If the reply has already arrived, this is when its call was sent, and otherwise it is 0.
	 * The reservation is refused if this host may have changed the file since then.
	 */
	int64_t sent_at;
};

enum reserve_status {
	RESERVE_OK,
	RESERVE_CACHED,      /* the whole range is cached or being loaded */
	RESERVE_NO_ROOM,     /* data is missing, but cannot be reserved or `fill_id` was 0 */
	RESERVE_LOADING,     /* FILL_PRELOAD: wait for the reservation's `fill_id` */
	RESERVE_NOT_ON_DISK, /* FILL_PRELOAD: the reservation's `range` is in memory only */
};

/* A fill_reservation identifies a placeholder. `borrowed` is what it has taken from `buffers`. */
struct fill_reservation {
	struct cache_range range; /* with the version that the index has the file under */
	uint64_t nas_version;     /* the version that was asked for */
	struct file_label label;
	enum fill_reason reason;
	bool is_written;     /* the extent will be `written` */
	bool spares_written; /* see struct space_request */
	bool wants_disk; /* the data belongs on this host's disks even if the shared tier has it */
	uint64_t fill_id;
	uint32_t borrowed;
	/* the record to load; `disk` is NULL for a fill from the NAS */
	struct disk_location location;
};

/* A fill_data holds the bytes that have arrived for a reservation, and says how to keep them. */
struct fill_data {
	struct buffer *buffer;
	char *data;
	uint32_t size; /* at most the reservation's size */
	bool resident; /* its cost is already reserved in block_memory */
	bool writing;  /* it will be queued for a disk */
	bool unread;   /* it was read ahead */
	bool in_tier;  /* the shared tier keeps it on its own disks */
};

/*
 * Reserves the first missing part of spec->range. After RESERVE_OK, the caller must end the
 * reservation with admit_data(), admit_insert() or admit_cancel().
 */
enum reserve_status admit_reserve(struct block_index *index, const struct fill_spec *spec,
				  msec32_t now, struct fill_reservation *reservation);

/*
 * Ends a reservation by attaching the data to it, just as `fill_data` says. Returns whether the
 * data is now in the index. Transient data is dropped unless a reader or a disk is waiting for it.
 */
bool admit_insert(struct block_index *index, struct fill_reservation *reservation,
		  const struct fill_data *fill_data, msec32_t now);

/* Returns whether all of `range`, which lies within one block, is cached or being fetched. */
bool admit_is_cached(struct block_index *index, struct cache_range range,
		     const struct file_label *label);

/* Ends a reservation whose data will not arrive. */
void admit_cancel(struct block_index *index, struct fill_reservation *reservation);

/* Returns the memory that the data takes while it is cached. Its whole buffer counts. */
static inline uint32_t
fill_data_cost(const struct fill_data *fill_data)
{
	return fill_data->buffer->size + INDEX_COPY_COST;
}

/*
 * Ends a reservation: finds room for the data under its quota, in memory and on a disk, and calls
 * admit_insert(). The caller leaves `resident` and `writing` unset, and keeps its hold on the
 * buffer. Returns whether the data will stay cached, in memory or on a disk.
 */
bool admit_data(struct blocks_shared *shared, struct fill_reservation *reservation,
		struct fill_data fill_data, enum evict_mode evict);

/* Queues a resident extent for writing, if a disk will take it. Check admit_uses_disk() first. */
void admit_to_disk(struct blocks_shared *shared, struct cache_range range,
		   const struct file_label *label, enum evict_mode evict);

/* Returns whether the label's tier allows a disk, and some disk takes writes. */
bool admit_uses_disk(const struct blocks_shared *shared, const struct file_label *label);

/* Returns whether `size` more bytes could be cached under EVICT_NOTHING. */
bool admit_has_free_space(const struct blocks_shared *shared, const struct file_label *label,
			  uint32_t size);

#endif
