/*
 * Small numbers for the credentials that the NAS has served in an export. The machine's name plays
 * no part, nor does the order of the groups. Any thread.
 *
 * When the table is full, a new credential takes the number of one that has not been used lately.
 * Nodes may still hold grants of the earlier owner under that number. Those are told apart by their
 * time, which is before users_since(). For that to hold, a number that is used to read or write a
 * node's grants must be looked up while the lock of that node's shard is held.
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
	uint32_t groups[CREDENTIAL_MAX_GROUPS]; /* sorted, and then zeros */
};

/* A user's number is its slot plus one. Slots are read without the lock, and never emptied. */
struct users {
	pthread_mutex_t lock;
	struct mem_account *account;
	unsigned capacity;
	_Atomic uint64_t additions;
	uint64_t additions_before_saving;
	_Atomic(struct user_entry *) entries[USERS_MAX];
};

/* The rest must be zeros. The table takes at most a sixteenth of the room's present limit. */
void users_init(struct users *users, struct mem_account *account);
void users_clear(struct users *users);

struct meta_user users_key(const struct credential *credential);

/* May return NO_USER. */
uint16_t users_find(const struct users *users, const struct meta_user *user);

/* The number may be used for grants dated `now` or earlier. Returns NO_USER for lack of room. */
uint16_t users_add(struct users *users, const struct meta_user *user, int64_t now);

/* A grant under this number that is from an earlier second belongs to an earlier owner. */
uint32_t users_since(const struct users *users, uint16_t number);

/* To be called before any grant is saved. */
void users_begin_saving(struct users *users);

/* Returns false if the number has no owner, or has changed owners since users_begin_saving(). */
bool users_get_saved(struct users *users, uint16_t number, struct meta_user *user);

#endif
