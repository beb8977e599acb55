/*
 * The cache's bytes, and who may have them. Memory is counted before it is taken, so the limit is
 * hard. Any thread.
 *
 * What comes while there is room is a resident, and stays for as long as it is in use. What comes
 * later is a guest, and makes way for the next. So a scan displaces only other guests.
 */
#ifndef METACACHE_ROOM_H
#define METACACHE_ROOM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct room {
	_Atomic uint64_t limit;
	_Atomic uint64_t used, resident;
};

/* On whose account memory is taken. */
struct tenant {
	struct room *room;
	bool guest;
};

/* What an allocation of this size really takes. */
size_t room_cost(size_t size);

bool room_take(struct tenant tenant, size_t bytes);
void room_give(struct tenant tenant, size_t bytes);

/* Like realloc(), within the limit. The new size is larger, or 0 to free. */
void *room_resize(struct tenant tenant, void *memory, size_t size, size_t new_size);

/* Moves a guest's bytes to the residents' account, if they fit there. */
bool room_promote(struct room *room, size_t bytes);

/* Whether a newcomer may be a resident. */
bool room_has_vacancy(const struct room *room);

/* Whether something should be evicted. */
bool room_is_tight(const struct room *room);

/* Whether it holds more than its limit would have let in. */
bool room_is_overfull(const struct room *room);

#endif
