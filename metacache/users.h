/*
 * Gives a small number to each credential that the NAS has served in an export, so that access
 * entries stay small. The machine name and the order of the groups are ignored. Any thread may call
 * these functions.
 *
 * When the table is full, a new credential takes over the number of one that was not used lately.
 * Inodes may still have access entries of the earlier user under that number. Those are recognized
 * by their time, which is before users_since(). This works only if the caller looks up a number
 * while it holds the shard lock of the inode whose entries it will read or write.
 */
#ifndef METACACHE_USERS_H
#define METACACHE_USERS_H

#include <pthread.h>

#include "metacache/mem_account.h"
#include "nfs/credential.h"

#define USERS_MAX 16384

#define NO_USER 0

struct meta_user {
	uint32_t anonymous, uid, gid, group_count;
	uint32_t groups[CREDENTIAL_MAX_GROUPS]; /* sorted, and padded with zeros */
};

/*
 * A user's number is its index in `entries` plus one. Lookups take no lock, so an entry is reused
 * but never freed.
 */
struct users {
	pthread_mutex_t lock;
	struct mem_account *account;
	unsigned capacity;
	_Atomic uint64_t additions;
	uint64_t additions_before_saving;
	_Atomic(struct user_entry *) entries[USERS_MAX];
};

/* `users` must be zeroed. The table is sized for a sixteenth of the account's current limit. */
void users_init(struct users *users, struct mem_account *account);
void users_clear(struct users *users);

struct meta_user users_key(const struct credential *credential);

/* Returns the user's number, or NO_USER. */
uint16_t users_find(const struct users *users, const struct meta_user *user);

/*
 * Finds or adds the user. The number may be used for access entries dated `now` or earlier. Returns
 * NO_USER if memory is short.
 */
uint16_t users_add(struct users *users, const struct meta_user *user, int64_t now);

/* Returns the second from which access entries with this number belong to its current user. */
uint32_t users_since(const struct users *users, uint16_t number);

/* Must be called before any access entry is saved. */
void users_begin_saving(struct users *users);

/*
 * Gets the user of `number` for the seal. Returns false if there is none, or if the number was
 * reassigned after users_begin_saving().
 */
bool users_get_saved(struct users *users, uint16_t number, struct meta_user *user);

#endif
