/*
 * When the registry evicts the record of a removed export, it leaves a tombstone: a file named
 * ID-SLOT.gone in state_dir/exports. Clients may still hold handles with that id or slot, so
 * neither may appear in another export's handles. Only the main thread may use this.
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

/* Reads the tombstones in a directory. On failure, returns false with errno set. */
bool tombstones_load(struct tombstones *tombstones, int dir_fd);
void tombstones_clear(struct tombstones *tombstones);

/* Adds a tombstone to the set. The caller must rename the evicted record's file to `name`. */
void tombstones_add(struct tombstones *tombstones, struct handle_tag tag,
		    char name[TOMBSTONE_NAME_SIZE]);

bool tombstones_contain_id(const struct tombstones *tombstones, uint32_t id);

#endif
