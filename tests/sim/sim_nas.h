/*
 * Simulates a NAS with coherent nodes, one directory and no duplicate request cache. A block
 * contains a version number followed by zeros. A name is one byte: FIRST_NAME plus its index.
 */
#ifndef TESTS_SIM_SIM_NAS_H
#define TESTS_SIM_SIM_NAS_H

#include "nfs/reply.h"
#include "tests/sim/sim.h"

#define FILES 2
#define BLOCKS 4
#define BLOCK_BYTES 20480
#define NAMES 6
#define FIRST_NAME 'a'

/* A handle is an object number. The first FILES objects are the data files, which have no names. */
#define ROOT_OBJECT FILES

struct sim_nas_block {
	uint32_t visible, stable;
	uint32_t newest; /* the highest version ever written */
	unsigned holder; /* the node that caches `visible` until it is stable */
};

struct sim_nas_name {
	uint32_t object; /* 0 if the name does not exist */
	nfstime3 atime;
	ftype3 type;       /* 0 for the other host's files, which are not empty */
	bool contested;    /* another host recreates the name as soon as it is removed */
	unsigned changes;  /* how many calls with this as their first name took effect */
	uint32_t answered; /* the serial of its last creation that the client saw complete */
	bool renamed_away; /* the name was last freed by a RENAME */
	bool extra;        /* a late creation made the object, and the daemon must remove it */
};

struct sim_nas {
	uint64_t verifiers[MAX_LINKS]; /* by node */
	struct sim_nas_block blocks[FILES][BLOCKS];
	struct sim_nas_name names[NAMES];
	uint32_t last_object;
	bool other_host_paused; /* the other host does not recreate contested names */
};

/* The NAS's own copy of a call, which it may execute long after the daemon has freed the call. */
struct sim_nas_op {
	const struct proc *proc;
	uint32_t object, block, version;
	bool stable;
	bool unchecked;
	uint32_t serial; /* identifies a creation; sent as its mode */
	unsigned name, target;
	nfstime3 atime;
};

extern struct sim_nas nas;

void sim_nas_begin(void);

/* Changes the node's write verifier, and loses its uncommitted data. */
void sim_nas_restart(unsigned node);

nfs_fh3 sim_nas_handle(const uint32_t *object);
struct sim_nas_op sim_nas_op_of(const struct call *call);
void sim_nas_execute(unsigned node, const struct sim_nas_op *op, struct reply *reply);

#endif
