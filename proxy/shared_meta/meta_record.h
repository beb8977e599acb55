/*
 * A record is one reply of the NAS as the shared tier holds it, before encryption. Its subject is
 * the call that it answers. formats.md gives the layout of both. The code does no I/O, and any
 * thread may call it.
 */
#ifndef PROXY_SHARED_META_META_RECORD_H
#define PROXY_SHARED_META_META_RECORD_H

#include <limits.h>

#include "metacache/import.h"
#include "proxy/invalidation/change_history.h"

#define META_SUBJECT_MAX_SIZE (128 + NAME_MAX)

struct meta_record_head {
	uint64_t run_id;
	int64_t sent_at;     /* by that run's wall clock */
	uint64_t generation; /* from generations_get(), before the call was sent */
	bool has_mark;       /* the host follows invalidations */
	struct change_mark mark;
};

struct meta_record {
	struct meta_record_head head;
	struct reply reply;

	size_t age_count;
	const char *ages; /* points into the decoded bytes */
};

/*
 * Writes what a record of `call` is stored under, and returns its size, or 0 if a name is too long.
 * `allowed` is the answer to an ACCESS, so that hosts whom the NAS treats differently do not
 * replace each other's records.
 */
size_t meta_record_subject(const struct call *call, uint64_t path_hash, uint32_t allowed,
			   char subject[META_SUBJECT_MAX_SIZE]);

/* A meta_age_fn returns the metacache_age_at() of an object in a reply. */
typedef int64_t meta_age_fn(void *context, const nfs_fh3 *object, const fattr3 *attributes);

/* Calls `age_of` for each object that has attributes in `reply`, and writes what it returns. */
struct buffer *meta_record_encode(const struct meta_record_head *head, const struct call *call,
				  struct reply *reply, meta_age_fn *age_of, void *context);

/*
 * Returns false if the bytes are not a record of `call`. Otherwise the caller must clear
 * record->reply.
 */
bool meta_record_decode(struct meta_record *record, const struct call *call, const char *bytes,
			size_t size);

/*
 * Gets the age of the reply's object number `index`, as struct meta_import counts them. Returns
 * false if the record has none.
 */
bool meta_record_age(const struct meta_record *record, size_t index, int64_t *age);

#endif
