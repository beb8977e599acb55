/*
 * What is left in state_dir/exports of an export whose entry has made room for another: an id and a
 * slot that clients may still have in handles, and that must never lead to another export. Both are
 * in the file's name. Main thread.
 */
#ifndef PROXY_STATE_TOMBSTONES_H
#define PROXY_STATE_TOMBSTONES_H

#include "nfs/handle.h"

#define TOMBSTONE_NAME_SIZE sizeof("12345678-7f.gone")

/* All zeros is an empty set. */
struct tombstones {
	uint32_t *ids;
	size_t count;
	bool slots[HANDLE_SLOTS];
};

/* Returns false with errno set. */
bool tombstones_load(struct tombstones *tombstones, int dir_fd);
void tombstones_clear(struct tombstones *tombstones);

/* Gives the name that the caller is to give the entry's file. */
void tombstones_add(struct tombstones *tombstones, struct handle_tag tag,
		    char name[TOMBSTONE_NAME_SIZE]);

bool tombstones_contain_id(const struct tombstones *tombstones, uint32_t id);

#endif
