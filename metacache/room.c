#include "metacache/room.h"

#include <stdlib.h>

static uint64_t
residents_limit(const struct room *room)
{
	return room->limit / 8 * 7;
}

static bool
add_within(_Atomic uint64_t *count, size_t bytes, uint64_t limit)
{
	uint64_t before = *count;

	do {
		if (before + bytes > limit)
			return false;
	} while (!atomic_compare_exchange_weak(count, &before, before + bytes));
	return true;
}

size_t
room_cost(size_t size)
{
	/* glibc adds a word, and rounds up to 16 bytes. */
	return size > 0 ? (size + sizeof(size_t) + 15) & ~(size_t)15 : 0;
}

bool
room_promote(struct room *room, size_t bytes)
{
	return add_within(&room->resident, bytes, residents_limit(room));
}

bool
room_take(struct tenant tenant, size_t bytes)
{
	if (!add_within(&tenant.room->used, bytes, tenant.room->limit))
		return false;
	if (tenant.guest || room_promote(tenant.room, bytes))
		return true;
	tenant.room->used -= bytes;
	return false;
}

void
room_give(struct tenant tenant, size_t bytes)
{
	tenant.room->used -= bytes;
	if (!tenant.guest)
		tenant.room->resident -= bytes;
}

void *
room_resize(struct tenant tenant, void *memory, size_t size, size_t new_size)
{
	size_t cost = room_cost(size), new_cost = room_cost(new_size);

	if (new_size == 0) {
		free(memory);
		room_give(tenant, cost);
		return NULL;
	}
	if (!room_take(tenant, new_cost - cost))
		return NULL;
	memory = realloc(memory, new_size);
	if (memory == NULL)
		room_give(tenant, new_cost - cost);
	return memory;
}

bool
room_has_vacancy(const struct room *room)
{
	/* Those who are in still need room to grow: for names, and for more users. */
	return room->resident < residents_limit(room) - room->limit / 32;
}

bool
room_is_tight(const struct room *room)
{
	return room->used > room->limit - room->limit / 32;
}

bool
room_is_overfull(const struct room *room)
{
	return room->used > room->limit || room->resident > residents_limit(room);
}
