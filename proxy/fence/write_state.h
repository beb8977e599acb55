/*
 * The file CONTROL.writes, which tells the next run what this one had under way: the mutations
 * that the NAS may yet carry out, the nodes that hold uncommitted data, and our write verifiers.
 * doc/failover.md gives the format. Like the journal, it need not outlive the host. Main thread.
 */
#ifndef PROXY_FENCE_WRITE_STATE_H
#define PROXY_FENCE_WRITE_STATE_H

#include <limits.h>
#include <stdatomic.h>

#include "nfs/handle.h"
#include "proxy/core/footprint.h"
#include "proxy/lib/shm_table.h"
#include "proxy/link/connect.h"

/* A file or directory, and the user as whom to ask the NAS about it. */
struct object_record {
	uint32_t export; /* its id */
	uint32_t anonymous, uid, gid, group_count, groups[CREDENTIAL_MAX_GROUPS];
	struct handle handle;
};

/* What TCP knew of a call when its connection was closed. */
enum tcp_delivery {
	DELIVERY_UNKNOWN,
	DELIVERY_UNACKNOWLEDGED,
	DELIVERY_ACKNOWLEDGED,
};

/* One copy of a mutation, from before it is sent until the NAS can no longer carry it out. */
struct mutation_record {
	uint64_t id; /* the same for all copies */
	struct footprint footprint;
	int64_t abandoned_at, closed_at; /* by the monotonic clock; 0 until then */
	uint32_t proc;
	uint32_t delivery; /* enum delivery */
	struct endpoints connection;
	struct object_record object; /* of the call's first handle */

	/* Of a call that makes a new object or fails: see fences_record_rename(). */
	uint64_t created_name;      /* by footprint_hash_exact_name(); 0 for other calls */
	uint64_t renamed_by;        /* the id of the RENAME that has passed its fence; or 0 */
	uint64_t moved_handle_hash; /* the hash of the handle that this moves; or 0 */
	nfstime3 atime_mark;        /* the atime that the call sets; or zeros */
	createverf3 verifier;
	uint32_t is_exclusive; /* it is an EXCLUSIVE CREATE, with that verifier */
	char name[NAME_MAX + 1];
};

/* A file's uncommitted data on one node. */
struct unstable_record {
	uint64_t node_verifier;
	uint64_t our_verifier; /* under which the last of the data was acknowledged */
	union address server;
	struct object_record object;
};

struct verifier_record {
	_Atomic uint64_t verifier;
	uint64_t export; /* its id */
};

struct write_state {
	struct shm_table *mutations, *unstable, *verifiers;
};

size_t write_state_size(void);

/* The memory stays the caller's. What it holds of another `boot` is ignored. */
struct write_state write_state_open(void *memory, uint64_t boot);
void write_state_close(struct write_state *state);

struct object_record write_state_make_object(uint32_t export, const nfs_fh3 *handle,
					     const struct credential *caller);
bool write_state_object_is_valid(const struct object_record *object);
struct credential write_state_object_caller(const struct object_record *object);

#endif
