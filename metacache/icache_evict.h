/* Who goes when room is tight: guests, and residents that are long idle. For metacache/ only. */
#ifndef METACACHE_ICACHE_EVICT_H
#define METACACHE_ICACHE_EVICT_H

#include "metacache/icache.h"

/* Notes that a client has used the spot's node. */
void icache_touch(struct locked_inode *locked, int64_t now);

/* Does a bounded amount of work. Not from within a spot. */
void icache_evict(struct metacache *cache, int64_t now);

#endif
