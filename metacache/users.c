#include "metacache/users.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "metacache/policy.h"

/*
 * The table uses open addressing. A user is within this many entries of its hash, and replaces the
 * least recently used of them if all are taken.
 */
#define PROBE_WINDOW 64

#define MEMORY_DIVISOR 16
#define USER_WORDS (sizeof(struct meta_user) / sizeof(uint32_t))

struct user_entry {
	/* This is users->additions when the entry was assigned, or 0 while it is rewritten. */
	_Atomic uint64_t serial;
	_Atomic uint64_t used_at;   /* users->additions at the last use */
	_Atomic uint32_t since;     /* see users_since() */
	_Atomic uint32_t served_at; /* no access entry of this number is from a later second */
	_Atomic uint32_t words[USER_WORDS];
};

static struct mem_owner
users_owner(const struct users *users)
{
	return (struct mem_owner){ users->account, true };
}

void
users_init(struct users *users, struct mem_account *account)
{
	uint64_t affordable =
		account->limit / MEMORY_DIVISOR / mem_account_cost(sizeof(struct user_entry));

	pthread_mutex_init(&users->lock, NULL);
	users->account = account;
	users->capacity = (unsigned)MIN(MAX(affordable, PROBE_WINDOW), USERS_MAX);
}

void
users_clear(struct users *users)
{
	for (size_t i = 0; i < users->capacity; i++)
		if (users->entries[i] != NULL)
			mem_account_free(users_owner(users), users->entries[i],
					 sizeof(struct user_entry));
	pthread_mutex_destroy(&users->lock);
}

struct meta_user
users_key(const struct credential *credential)
{
	struct meta_user user = { credential->anonymous,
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

static size_t
first_index(const struct users *users, const struct meta_user *user)
{
	return (XXH3_64bits(user, sizeof(*user)) >> 32) * users->capacity >> 32;
}

static size_t
next_index(const struct users *users, size_t index)
{
	return index + 1 < users->capacity ? index + 1 : 0;
}

/* Works like the reader of a seqlock: an unchanged `serial` proves that no writer interfered. */
static bool
entry_matches(const struct user_entry *entry, const uint32_t *words, uint32_t served_at)
{
	uint64_t serial = entry->serial;

	for (size_t i = 0; i < USER_WORDS; i++)
		if (entry->words[i] != words[i])
			return false;
	return serial != 0 && entry->served_at >= served_at && entry->serial == serial;
}

/* Finds the user without the lock, but only if it was served in the second `served_at` or later. */
static uint16_t
find(const struct users *users, const struct meta_user *user, uint32_t served_at)
{
	size_t index = first_index(users, user);
	uint32_t words[USER_WORDS];
	struct user_entry *entry;

	memcpy(words, user, sizeof(words));
	for (unsigned i = 0; i < PROBE_WINDOW && (entry = users->entries[index]) != NULL; i++) {
		if (entry_matches(entry, words, served_at)) {
			if (entry->used_at != users->additions)
				entry->used_at = users->additions;
			return (uint16_t)(index + 1);
		}
		index = next_index(users, index);
	}
	return NO_USER;
}

uint16_t
users_find(const struct users *users, const struct meta_user *user)
{
	return find(users, user, 0);
}

static bool
alloc_entry(struct users *users, size_t index)
{
	struct user_entry *entry = mem_account_alloc(users_owner(users), sizeof(*entry));

	if (entry != NULL)
		users->entries[index] = memset(entry, 0, sizeof(*entry));
	return entry != NULL;
}

/* Returns an unused number if there is one, else the least recently used, else NO_USER. */
static uint16_t
choose_number(struct users *users, const struct meta_user *user)
{
	size_t index = first_index(users, user);
	uint64_t oldest_use = UINT64_MAX;
	uint16_t oldest = NO_USER;

	for (unsigned i = 0; i < PROBE_WINDOW; i++, index = next_index(users, index)) {
		const struct user_entry *entry = users->entries[index];

		if (entry == NULL)
			return alloc_entry(users, index) ? (uint16_t)(index + 1) : oldest;
		if (entry->used_at < oldest_use) {
			oldest_use = entry->used_at;
			oldest = (uint16_t)(index + 1);
		}
	}
	return oldest;
}

static void
assign_entry(struct users *users, struct user_entry *entry, const struct meta_user *user)
{
	uint32_t words[USER_WORDS];

	memcpy(words, user, sizeof(words));
	if (atomic_exchange(&entry->serial, 0) != 0)
		entry->since = entry->served_at + 1;
	for (size_t i = 0; i < USER_WORDS; i++)
		entry->words[i] = words[i];
	entry->used_at = ++users->additions;
	entry->serial = users->additions;
}

uint16_t
users_add(struct users *users, const struct meta_user *user, int64_t now)
{
	uint32_t second = (uint32_t)(now / META_SECOND);
	uint16_t number = find(users, user, second);

	if (number != NO_USER)
		return number;
	pthread_mutex_lock(&users->lock);
	number = users_find(users, user);
	if (number == NO_USER && (number = choose_number(users, user)) != NO_USER)
		assign_entry(users, users->entries[number - 1], user);
	if (number != NO_USER && users->entries[number - 1]->served_at < second)
		users->entries[number - 1]->served_at = second;
	pthread_mutex_unlock(&users->lock);
	return number;
}

uint32_t
users_since(const struct users *users, uint16_t number)
{
	return number != NO_USER ? users->entries[number - 1]->since : 0;
}

void
users_begin_saving(struct users *users)
{
	pthread_mutex_lock(&users->lock);
	users->additions_before_saving = users->additions;
	pthread_mutex_unlock(&users->lock);
}

bool
users_get_saved(struct users *users, uint16_t number, struct meta_user *user)
{
	const struct user_entry *entry = users->entries[number - 1];
	uint32_t words[USER_WORDS];
	bool saved;

	if (entry == NULL)
		return false;
	pthread_mutex_lock(&users->lock);
	saved = entry->since == 0 || entry->serial <= users->additions_before_saving;
	for (size_t i = 0; i < USER_WORDS; i++)
		words[i] = entry->words[i];
	pthread_mutex_unlock(&users->lock);
	memcpy(user, words, sizeof(words));
	return saved;
}
