/*
 * The file CONTROL.writes tells the next run what this one had in progress: the mutations that the
 * NAS may still run, the nodes that hold uncommitted data, and each export's write verifier. Like
 * the journal, it only has to survive a restart of the daemon, not a reboot. The records below are
 * its format, which doc/formats.md describes.
 *
 * Only the main thread may open and close the state. Any thread may call the other functions.
 */
#ifndef PROXY_FENCE_WRITE_STATE_H
#define PROXY_FENCE_WRITE_STATE_H

#include <limits.h>
#include <stdatomic.h>

#include "nfs/handle.h"
#include "proxy/core/footprint.h"
#include "proxy/lib/shm_table.h"
#include "proxy/link/connect.h"

/* This identifies a file or directory, and the credential to use for calls about it. */
struct object_record {
	uint32_t export; /* the export's id */
	uint32_t anonymous, uid, gid, group_count, groups[CREDENTIAL_MAX_GROUPS];
	struct handle handle;
};

/* This is what TCP knew about a call when its connection was closed. */
enum tcp_delivery {
	DELIVERY_UNKNOWN,
	DELIVERY_UNACKNOWLEDGED,
	DELIVERY_ACKNOWLEDGED,
};

/* A copy of a mutation has a record from before it is sent until the NAS can no longer run it. */
struct mutation_record {
	uint64_t id; /* the same for all copies of a mutation */
	struct footprint footprint;
	int64_t abandoned_at, closed_at; /* monotonic clock; 0 until that happens */
	uint32_t proc;
	uint32_t delivery; /* enum tcp_delivery */
	struct endpoints connection;
	struct object_record object; /* the call's first handle, or the directory of a LINK */

	/*
	 * Only a call that either creates an object or fails has the rest, and only if its name
	 * fits. See fences_record_rename().
	 */
	uint64_t created_name;      /* footprint_hash_exact_name(); 0 for other calls */
	uint64_t renamed_by;        /* id of the RENAME that bypassed the fence, or 0 */
	uint64_t moved_handle_hash; /* of the object that this RENAME moves, or 0 */
	nfstime3 atime_mark;        /* the atime that the call sets, or zero */
	createverf3 verifier;
	uint32_t is_exclusive; /* an EXCLUSIVE CREATE, with `verifier` */
	char name[NAME_MAX + 1];
};

/* This records that a node holds uncommitted data of a file. */
struct unstable_record {
	uint64_t node_verifier;
	uint64_t our_verifier; /* under which the latest data was acknowledged to the client */
	union address server;
	struct object_record object;
};

struct verifier_record {
	_Atomic uint64_t verifier;
	uint64_t export; /* the export's id */
};

struct write_state {
	struct shm_table *mutations, *unstable, *verifiers;
};

/* Returns the size of the memory that write_state_open() needs. */
size_t write_state_size(void);

/* `memory` remains the caller's. Records that were written under another `boot` are ignored. */
struct write_state write_state_open(void *memory, uint64_t boot);
void write_state_close(struct write_state *state);

struct object_record write_state_make_object(uint32_t export, const nfs_fh3 *handle,
					     const struct credential *caller);

/* Checks the lengths in a record that was read from the file. */
bool write_state_object_is_valid(const struct object_record *object);
struct credential write_state_object_caller(const struct object_record *object);

#endif
