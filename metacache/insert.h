/* The part of insert.c that import.c uses. It is private to metacache/, and for any thread. */
#ifndef METACACHE_INSERT_H
#define METACACHE_INSERT_H

#include "metacache/icache.h"

/*
 * Caches the names or the link target in another host's reply, whose version the inode has. It
 * grants no permission.
 */
void insert_imported_results(struct locked_inode *locked, const struct call *call,
			     struct reply *reply, int64_t sent_at, int64_t now);

#endif
