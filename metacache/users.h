/*
 * Small numbers for the credentials that the NAS has served in an export. The machine's name plays
 * no part, nor does the order of the groups. Any thread.
 */
#ifndef METACACHE_USERS_H
#define METACACHE_USERS_H

#include <pthread.h>

#include "metacache/room.h"
#include "nfs/credential.h"

/* Further credentials get no hits. */
#define USERS_MAX 8192

#define NO_USER 0

struct user {
	uint32_t anonymous, uid, gid, group_count;
	uint32_t groups[CREDENTIAL_MAX_GROUPS]; /* sorted, and then zeros */
};

/* A user's number is its slot plus one. Slots are read without the lock, and never freed. */
struct users {
	pthread_mutex_t lock;
	struct room *room;
	unsigned count;
	_Atomic(struct user *) slots[2 * USERS_MAX];
};

/* The rest must be zeros. */
void users_init(struct users *users, struct room *room);
void users_clear(struct users *users);

struct user user_of(const struct credential *credential);

/* Both may return NO_USER. */
uint16_t users_find(const struct users *users, const struct user *user);
uint16_t users_add(struct users *users, const struct user *user);

#endif
