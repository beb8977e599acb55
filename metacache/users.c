#include "metacache/users.h"

#include <string.h>
#include <xxhash.h>

#define SLOTS (2 * USERS_MAX)

void
users_init(struct users *users, struct room *room)
{
	pthread_mutex_init(&users->lock, NULL);
	users->room = room;
}

void
users_clear(struct users *users)
{
	for (size_t i = 0; i < SLOTS; i++)
		if (users->slots[i] != NULL)
			room_resize((struct tenant){ users->room, true }, users->slots[i],
				    sizeof(struct user), 0);
	pthread_mutex_destroy(&users->lock);
}

struct user
user_of(const struct credential *credential)
{
	struct user user = { credential->anonymous,
			     credential->uid,
			     credential->gid,
			     credential->group_count,
			     { 0 } };

	for (uint32_t i = 0; i < user.group_count; i++) {
		uint32_t at = i;

		for (; at > 0 && user.groups[at - 1] > credential->groups[i]; at--)
			user.groups[at] = user.groups[at - 1];
		user.groups[at] = credential->groups[i];
	}
	return user;
}

/* Finds the user's slot, or the free one that it would take. */
static bool
probe(const struct users *users, const struct user *user, size_t *slot)
{
	const struct user *found;

	for (*slot = XXH3_64bits(user, sizeof(*user)) % SLOTS;
	     (found = users->slots[*slot]) != NULL; *slot = (*slot + 1) % SLOTS)
		if (memcmp(found, user, sizeof(*user)) == 0)
			return true;
	return false;
}

uint16_t
users_find(const struct users *users, const struct user *user)
{
	size_t slot;

	return probe(users, user, &slot) ? (uint16_t)(slot + 1) : NO_USER;
}

uint16_t
users_add(struct users *users, const struct user *user)
{
	uint16_t number = users_find(users, user);
	struct user *copy;
	size_t slot;

	if (number != NO_USER)
		return number;
	pthread_mutex_lock(&users->lock);
	if (!probe(users, user, &slot) && users->count < USERS_MAX &&
	    (copy = room_resize((struct tenant){ users->room, true }, NULL, 0, sizeof(*copy))) !=
		    NULL) {
		*copy = *user;
		users->slots[slot] = copy;
		users->count++;
	}
	pthread_mutex_unlock(&users->lock);
	return users_find(users, user);
}
