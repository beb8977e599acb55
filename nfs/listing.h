/*
 * Reads and writes the entries of a READDIR or READDIRPLUS reply. The entries stay in wire form and
 * are decoded one at a time, because libnfs's list codecs recurse and allocate for each entry. Any
 * thread may call these functions.
 */
#ifndef NFS_LISTING_H
#define NFS_LISTING_H

#include <stdbool.h>

#include "nfs/buffer.h"
#include "nfs/wire.h"

/* A listing holds the results of either procedure. */
struct listing {
	nfsstat3 status;
	post_op_attr dir_attributes;
	cookieverf3 verifier;
	char *entries; /* a dirlist3 or dirlistplus3 that shape_check() accepted */
	uint32_t size;
};

struct listing_entry {
	uint64_t fileid;
	char *name; /* not NUL-terminated */
	uint32_t name_size;
	uint64_t cookie;
	post_op_attr attributes;
	post_op_fh3 handle;
};

struct listing_cursor {
	ZDR zdr;
	bool plus;
	bool eof; /* valid once listing_next() has returned false */
};

/* When encoding, this omits the entries. reply_encode() sends them without a copy. */
uint32_t zdr_listing(ZDR *zdr, struct listing *listing);

/* Starts to read entries with listing_next(). `plus` is true for READDIRPLUS. */
void listing_open(struct listing_cursor *cursor, const struct listing *listing, bool plus);
bool listing_next(struct listing_cursor *cursor, struct listing_entry *entry);

/* Returns how many bytes of entries fit in a reply of at most `count` bytes. */
size_t listing_capacity(const struct listing *listing, uint32_t count);

/*
 * listing_create() starts to write entries into `buffer`, which needs at least LISTING_END_SIZE
 * bytes for the end of the list and the eof flag.
 */
#define LISTING_END_SIZE 8
void listing_create(struct listing_cursor *cursor, struct buffer *buffer, bool plus);

/* Returns false, and adds nothing, if the entry does not fit. */
bool listing_add(struct listing_cursor *cursor, struct listing_entry *entry);

/* Ends the list, and points `listing` at the entries that were written. */
void listing_finish(struct listing_cursor *cursor, bool eof, struct listing *listing);

/* A listing_edit_fn may change each entry that listing_rewrite() copies. */
typedef void listing_edit_fn(void *context, struct listing_entry *entry);

/*
 * Copies the entries that fit a reply of `count` bytes into a new buffer, points `listing` at that
 * buffer and returns it. If no entry fits, the status becomes NFS3ERR_TOOSMALL. `edit` may be NULL.
 * Returns NULL if memory is short.
 */
struct buffer *listing_rewrite(struct listing *listing, bool from_plus, bool to_plus,
			       uint32_t count, listing_edit_fn *edit, void *context);

bool listing_entry_is(const struct listing_entry *entry, const char *name);

#endif
