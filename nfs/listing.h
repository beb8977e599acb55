/*
 * The entries of a READDIR or READDIRPLUS reply. They stay in wire form and are read one at a time,
 * as libnfs's codecs for whole lists recurse and allocate once for each entry. Any thread.
 */
#ifndef NFS_LISTING_H
#define NFS_LISTING_H

#include <stdbool.h>

#include "nfs/buffer.h"
#include "nfs/wire.h"

/* The results of both procedures. */
struct listing {
	nfsstat3 status;
	post_op_attr dir_attributes;
	cookieverf3 verifier;
	char *entries; /* a dirlist3 or dirlistplus3 of checked shape */
	uint32_t size;
};

struct listing_entry {
	uint64_t fileid;
	char *name; /* not terminated */
	uint32_t name_size;
	uint64_t cookie;
	post_op_attr attributes;
	post_op_fh3 handle;
};

struct listing_cursor {
	ZDR zdr;
	bool plus;
	bool eof; /* once the last entry has been read */
};

/* Encoding leaves the entries out: they are sent from where they lie. */
uint32_t zdr_listing(ZDR *zdr, struct listing *listing);

void listing_open(struct listing_cursor *cursor, const struct listing *listing, bool plus);
bool listing_next(struct listing_cursor *cursor, struct listing_entry *entry);

/* The room for entries in a reply of at most `count` bytes. */
size_t listing_capacity(const struct listing *listing, uint32_t count);

/* Writes entries into a buffer of LISTING_END_SIZE bytes or more. */
#define LISTING_END_SIZE 8
void listing_create(struct listing_cursor *cursor, struct buffer *buffer, bool plus);

/* Returns false, and adds nothing, if the entry does not fit. */
bool listing_add(struct listing_cursor *cursor, struct listing_entry *entry);
void listing_finish(struct listing_cursor *cursor, bool eof, struct listing *listing);

/* Changes an entry on its way from one listing to another. */
typedef void listing_edit_fn(void *context, struct listing_entry *entry);

/*
 * Copies the entries that fit a reply of `count` bytes into a new buffer, to which the listing then
 * points. If none does, its status becomes NFS3ERR_TOOSMALL. NULL if memory is short.
 */
struct buffer *listing_rewrite(struct listing *listing, bool from_plus, bool to_plus,
			       uint32_t count, listing_edit_fn *edit, void *context);

bool listing_entry_is(const struct listing_entry *entry, const char *name);

#endif
