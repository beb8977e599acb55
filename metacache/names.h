/*
 * The names of one version of a directory, packed for directories of millions. The caller locks.
 *
 * The listing keeps the NAS's order and cookies, so that a reader can go on at the NAS from any
 * point. A name that we made ourselves has no known place in that order. It is listed ahead of all
 * others, under a cookie of ours: if the listing is lost under a reader, the NAS may then show it
 * that name again, but no name is missed.
 */
#ifndef METACACHE_NAMES_H
#define METACACHE_NAMES_H

#include <string.h>

#include "metacache/mem_account.h"
#include "nfs/wire.h"

#define NAMES_MAX_SIZE 255

enum name_kind {
	NAME_LISTED, /* in the NAS's order */
	NAME_ADDED,  /* by us, to a whole listing */
	NAME_FOUND,  /* by a LOOKUP */
	NAME_ABSENT,
};

/* When read, it points into the names, and lasts until they change. */
struct name_entry {
	enum name_kind kind;
	const char *text; /* not terminated */
	size_t size;
	nfs_fh3 handle; /* of size 0 if the NAS gave none */
	uint64_t fileid, cookie;
};

struct names {
	/* For the owner. */
	bool complete; /* the listing has its end */
	bool full;     /* it ran out of room */
	cookieverf3 verifier;
	int64_t read_at;          /* when the call that brought the first of them was sent */
	int64_t unverified_since; /* since when a change may be hidden from it; or 0 */
	int64_t listed_at;        /* when it last gave a page */

	/* For the owner to read. */
	uint64_t serial;      /* differs between any two */
	uint64_t last_cookie; /* of the listing so far */
	size_t listed_count;  /* names in the listing */
	size_t bytes;         /* of room, in all */

	struct names_chunk *chunks;
	uint32_t *buckets, *added;
	uint32_t chunk_count, bucket_count, added_count, entry_count;
	uint32_t chunk_capacity, bucket_capacity, added_capacity;
	uint32_t seek_hint;
	uint64_t generation; /* names outside the listing count only if they are of this one */
	size_t listed_bytes, unlisted_bytes, dead_bytes;
};

/* A place in a listing. */
struct names_cursor {
	uint32_t added, chunk, offset;
	bool include_unlisted; /* also the names outside the listing */
};

struct names *names_new(struct mem_owner owner);
void names_free(struct names *names, struct mem_owner owner);

bool names_find(const struct names *names, const char *text, size_t size, struct name_entry *found);

/* Replaces any of the same text. Returns false for lack of room, and that text is then unknown. */
bool names_add(struct names *names, struct mem_owner owner, const struct name_entry *name);
void names_remove(struct names *names, const char *text, size_t size);

/* Has the next added name get the cookie that it once had. Returns false for lack of room. */
bool names_skip_to(struct names *names, struct mem_owner owner, uint64_t cookie);

/* Has a name lead elsewhere and keep its place. Returns false if the new handle does not fit. */
bool names_set_handle(struct names *names, const struct name_entry *name);

/* Forgets the names that are not in the listing. */
void names_forget_unlisted(struct names *names);

/* Whether more of its room holds forgotten names than live ones. */
bool names_mostly_dead(const struct names *names);

/* Returns false if the listing does not have that cookie. One that was removed still counts. */
bool names_seek(struct names *names, uint64_t cookie, struct names_cursor *cursor);
bool names_next(const struct names *names, struct names_cursor *cursor, struct name_entry *name);

/* The NAS's cookie for the same place. */
uint64_t names_nas_cookie(uint64_t cookie);

/* Whether the NAS may refuse its cookies once the directory has changed. */
static inline bool
names_have_verifier(const struct names *names)
{
	return memcmp(names->verifier, (cookieverf3){ 0 }, sizeof(names->verifier)) != 0;
}

static inline bool
name_entry_in_listing(const struct name_entry *name)
{
	return name->kind == NAME_LISTED || name->kind == NAME_ADDED;
}

#endif
