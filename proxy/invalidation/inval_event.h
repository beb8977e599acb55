/*
 * Invalidation events, and their encoding in batches. An event tells the other hosts that an object
 * has changed. A batch is the plaintext of one entry of the Redis stream. formats.md gives the
 * layout. The code does no I/O, and any thread may call it.
 */
#ifndef PROXY_INVALIDATION_INVAL_EVENT_H
#define PROXY_INVALIDATION_INVAL_EVENT_H

#include <stddef.h>

#include "nfs/handle.h"
#include "proxy/invalidation/ctime_range.h"

#define INVAL_BATCH_MAX_SIZE 8192

/* These values are part of the stored format. */
enum inval_kind {
	INVAL_CHECK = 1,   /* the object may have changed */
	INVAL_CHANGED = 2, /* the object has changed, whatever its times say */
	INVAL_DATA = 3,    /* as INVAL_CHANGED, and its cached data is stale */
	INVAL_MOVED = 4,   /* the object has been renamed */
	INVAL_FILES = 5,   /* the directory or any file in it may have changed */
	INVAL_TREE = 6,    /* the directory or anything below it may have changed */
	INVAL_ALL = 7,     /* a full recheck: anything may have changed; has no object */
};

struct inval_event {
	enum inval_kind kind;
	struct handle object;  /* the NAS's handle */
	uint64_t new_dir_hash; /* for INVAL_MOVED, handle_hash() of the new parent; else 0 */

	/* These serve leases (lease.h), and are only in a batch of format 2. */
	int64_t ctime;  /* the object's, after the change; or 0 if that is unknown */
	bool is_file;   /* known not to be a directory */
	bool is_recall; /* nothing has changed, but the object's next change must be published */

	/*
	 * These fields are never published. Nor is an event with a `created_at`, which only tells
	 * the lease that this host has created the object.
	 */
	bool may_withhold;          /* it need not be published if a lease covers it */
	struct ctime_range changed; /* the ctimes before and after, as far as replies show them */
	int64_t created_at;         /* for a new object, when the creating call was sent; else 0 */
};

struct inval_batch {
	size_t size, count;
	unsigned char bytes[INVAL_BATCH_MAX_SIZE];
};

struct inval_batch_reader {
	uint64_t sender;
	bool failed;              /* the batch is malformed, or has a later format */
	struct ctime_range lease; /* empty if the batch has none */
	unsigned char format;
	const unsigned char *next, *end;
};

struct inval_event inval_event_make(enum inval_kind kind, const nfs_fh3 *object);
bool inval_event_equal(const struct inval_event *a, const struct inval_event *b);
uint64_t inval_event_hash(const struct inval_event *event);

/* Makes `event` also stand for `other`, which is equal to it. */
void inval_event_merge(struct inval_event *event, const struct inval_event *other);

/* Starts an empty batch. `sender` is the `run_id`, by which a host knows its own entries. */
void inval_batch_init(struct inval_batch *batch, uint64_t sender);

/* Starts a batch of format 2, which has room for a lease. An empty range removes the lease. */
void inval_batch_init_leased(struct inval_batch *batch, uint64_t sender);
bool inval_batch_is_leased(const struct inval_batch *batch);
void inval_batch_set_lease(struct inval_batch *batch, struct ctime_range lease);

/* Returns true if any one event fits. */
bool inval_batch_has_room(const struct inval_batch *batch);

/* Returns false if `event` does not fit. */
bool inval_batch_add(struct inval_batch *batch, const struct inval_event *event);

/* Starts to decode a batch. The reader points into `bytes`. */
struct inval_batch_reader inval_batch_open(const void *bytes, size_t size);

/* Decodes the next event. Returns false at the end of the batch, or if reader->failed is set. */
bool inval_batch_next(struct inval_batch_reader *reader, struct inval_event *event);

#endif
