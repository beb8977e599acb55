/*
 * The cached names of one version of a directory, packed tightly enough for millions of entries.
 * The caller must hold the lock of the directory's shard.
 *
 * The names form a listing, plus unlisted names that LOOKUPs found or showed to be absent. A name
 * is never taken as absent for not being listed, because listings omit ".snapshot" and some exports
 * ignore case.
 *
 * The listing keeps the NAS's order and cookies, so that a client can continue at the NAS from any
 * point. A name that we created has no known position in that order. It is listed before all
 * others, under a local cookie. If the listing is lost while a client reads it, the client may get
 * such a name twice, but misses none.
 */
#ifndef METACACHE_NAMES_H
#define METACACHE_NAMES_H

#include <string.h>

#include "metacache/mem_account.h"
#include "nfs/wire.h"

#define NAMES_MAX_SIZE 255

enum name_kind {
	NAME_LISTED, /* in the listing, in the NAS's order */
	NAME_ADDED,  /* added to a complete listing by one of our mutations */
	NAME_FOUND,  /* unlisted, and known to exist */
	NAME_ABSENT,
};

/* A name_entry that was read points into the struct names, and is valid until that changes. */
struct name_entry {
	enum name_kind kind;
	const char *text; /* not NUL-terminated */
	size_t size;
	nfs_fh3 handle; /* size 0 if the NAS gave none */
	uint64_t fileid, cookie;
};

struct names {
	/* The owner maintains these fields. */
	bool complete; /* the listing has reached eof */
	bool full;     /* the listing cannot grow, mostly for lack of memory */
	cookieverf3 verifier;
	int64_t read_at;          /* when the call for the first names was sent */
	int64_t unverified_since; /* since when a change may be hidden; or 0 */
	int64_t listed_at;        /* when a page was last served */

	/* The owner may read these four fields. The rest is private to names.c. */
	uint64_t serial;      /* unique to this struct names */
	uint64_t last_cookie; /* the NAS's cookie at the end of the listing */
	size_t listed_count;  /* live names in the listing */
	size_t bytes;         /* all memory that is charged */

	struct names_chunk *chunks;
	uint32_t *buckets, *added;
	uint32_t chunk_count, bucket_count, added_count, entry_count;
	uint32_t chunk_capacity, bucket_capacity, added_capacity;
	uint32_t seek_hint;
	uint64_t generation; /* unlisted names of earlier generations are dead */
	size_t listed_bytes, unlisted_bytes, dead_bytes;
};

/* A names_cursor is a position in the listing. A zeroed one is at the start. */
struct names_cursor {
	uint32_t added, chunk, offset;
	bool include_unlisted; /* also return the unlisted names */
};

struct names *names_new(struct mem_owner owner);
void names_free(struct names *names, struct mem_owner owner);

bool names_find(const struct names *names, const char *text, size_t size, struct name_entry *found);

/* Adds or replaces a name. If it is too long or memory is short, forgets it and returns false. */
bool names_add(struct names *names, struct mem_owner owner, const struct name_entry *name);
void names_remove(struct names *names, const char *text, size_t size);

/*
 * Skips local cookies, so that the next NAME_ADDED entry gets `cookie` as it did before a restart.
 * Returns false if memory is short.
 */
bool names_skip_to(struct names *names, struct mem_owner owner, uint64_t cookie);

/* Changes the handle and fileid of a name in place. Returns false if the handle's size differs. */
bool names_set_handle(struct names *names, const struct name_entry *name);

/* Drops all unlisted names in constant time. */
void names_forget_unlisted(struct names *names);

/*
 * Returns true if removed names take more memory than live ones. Their space is never reused, so
 * the owner should then start afresh.
 */
bool names_mostly_dead(const struct names *names);

/*
 * Positions `cursor` after the name with `cookie`, even if that name was removed since. Returns
 * false if the listing never had the cookie.
 */
bool names_seek(struct names *names, uint64_t cookie, struct names_cursor *cursor);
bool names_next(const struct names *names, struct names_cursor *cursor, struct name_entry *name);

/* Returns the cookie at which the NAS would continue: 0 for a local one, else `cookie`. */
uint64_t names_nas_cookie(uint64_t cookie);

/* Returns true if the NAS uses cookie verifiers, and so may reject cookies after a change. */
static inline bool
names_have_verifier(const struct names *names)
{
	return memcmp(names->verifier, (cookieverf3){ 0 }, sizeof(names->verifier)) != 0;
}

/* Returns true for "." and "..". */
static inline bool
name_is_dot(const char *text, size_t size)
{
	return size > 0 && size <= 2 && strncmp(text, "..", size) == 0;
}

static inline bool
name_entry_in_listing(const struct name_entry *name)
{
	return name->kind == NAME_LISTED || name->kind == NAME_ADDED;
}

#endif
