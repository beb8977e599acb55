/* The parts of lookup.c that import.c uses. They are private to metacache/, and for any thread. */
#ifndef METACACHE_LOOKUP_H
#define METACACHE_LOOKUP_H

#include "metacache/icache.h"

/*
 * Works like metacache_lookup(). Pass false for `revalidates` if hints->revalidate_at will be
 * ignored, so that the cache gives that hint with a later hit instead.
 */
bool lookup_answer(struct meta_export *export, const struct call *call, struct reply *reply,
		   struct meta_hints *hints, bool revalidates, int64_t now);

/*
 * Gives the entries of a READDIRPLUS reply their cached attributes, and cuts it to `size`. The
 * caller must hold no shard lock. Unless `must_serve` is set, this returns false if so many are
 * missing that asking the NAS is cheaper.
 */
bool lookup_add_page_attributes(struct meta_export *export, struct reply *reply, uint32_t size,
				bool must_serve, int64_t now);

/*
 * Returns the ACCESS bits that the mode denies the caller's uid, whatever its groups. Only a new
 * uid mapping or an ACL could lift such a denial, so it may be served from the cache.
 */
uint32_t lookup_denied_by_mode(const struct meta_inode *inode, const struct credential *caller);

#endif
