/*
 * Builds replies to READDIR and READDIRPLUS from a cached listing. This header is private to
 * metacache/, and any thread may use it.
 *
 * It takes two steps, because a thread may lock only one shard at a time. The names are copied
 * under the directory's lock, and each entry's attributes are added afterwards.
 */
#ifndef METACACHE_READDIR_PAGE_H
#define METACACHE_READDIR_PAGE_H

#include "metacache/icache.h"

/*
 * Sets the verifier and entries of a reply that already has the directory's attributes. Returns
 * false for a miss.
 */
bool readdir_page_copy(struct names *names, const struct call *call, struct reply *reply,
		       bool with_handles);

/*
 * Adds the entries' attributes to a READDIRPLUS reply. The caller must hold no shard lock. Unless
 * `must_serve` is set, it returns false if so many are missing that asking the NAS is cheaper.
 */
bool readdir_page_add_attributes(struct meta_export *export, const struct call *call,
				 struct reply *reply, bool must_serve, int64_t now);

#endif
