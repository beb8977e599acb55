/*
 * What one node tells the others, and a bulletin: the plain text of one entry of the stream.
 * doc/invalidation.md gives the format. Pure.
 */
#ifndef PROXY_INVALIDATION_INVAL_EVENT_H
#define PROXY_INVALIDATION_INVAL_EVENT_H

#include <stddef.h>

#include "nfs/handle.h"

#define INVAL_BATCH_MAX_SIZE 8192

/* The numbers are those of the format. */
enum inval_kind {
	INVAL_CHECK = 1,   /* the object may have changed */
	INVAL_CHANGED = 2, /* it has, whatever its times say */
	INVAL_DATA = 3,    /* and its data is of no more use */
	INVAL_MOVED = 4,   /* it has been renamed */
	INVAL_FILES = 5,   /* the directory or any file in it may have changed */
	INVAL_TREE = 6,    /* the directory or anything below it may have */
	INVAL_ALL = 7,     /* anything may have; it has no object */
};

struct inval_event {
	enum inval_kind kind;
	struct handle object;  /* the NAS's */
	uint64_t new_dir_hash; /* of INVAL_MOVED, the hash of its new directory's handle; else 0 */
};

struct inval_batch {
	size_t size, count;
	unsigned char bytes[INVAL_BATCH_MAX_SIZE];
};

struct inval_batch_reader {
	uint64_t sender;
	bool failed; /* it is of a later format, or makes no sense */
	const unsigned char *next, *end;
};

struct inval_event inval_event_make(enum inval_kind kind, const nfs_fh3 *object);
bool inval_event_equal(const struct inval_event *a, const struct inval_event *b);
uint64_t inval_event_hash(const struct inval_event *event);

void inval_batch_init(struct inval_batch *batch, uint64_t sender);

/* Returns false if it does not fit. */
bool inval_batch_add(struct inval_batch *batch, const struct inval_event *event);

struct inval_batch_reader inval_batch_open(const void *bytes, size_t size);

/* Returns false at the end, and after a failure. */
bool inval_batch_next(struct inval_batch_reader *reader, struct inval_event *event);

#endif
