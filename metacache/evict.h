/* Who goes when room is tight: guests, and residents that are long idle. For metacache/ only. */
#ifndef METACACHE_EVICT_H
#define METACACHE_EVICT_H

#include "metacache/store.h"

/* Notes that a client has used the spot's node. */
void evict_note_use(struct spot *spot, int64_t now);

/* Does a bounded amount of work. Not from within a spot. */
void evict_if_tight(struct metacache *cache, int64_t now);

#endif
