/*
 * A NAS of coherent nodes, with one directory and no duplicate request cache. A block holds a
 * version number and then zeros, and a name is one byte: FIRST_NAME plus its index.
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

/* A handle is an object's number. The FILES come first, and have no names. */
#define ROOT_OBJECT FILES

struct sim_nas_block {
	uint32_t visible, stable;
	uint32_t newest; /* that was ever written */
	unsigned holder; /* the node that has `visible`, if that is not stable */
};

struct sim_nas_name {
	uint32_t object; /* or 0 */
	nfstime3 atime;
	ftype3 type;      /* 0 for the other host's, which are not empty */
	bool contested;   /* another host makes it anew as soon as it is removed */
	unsigned changes; /* by the calls that had it as their first name */
	uint32_t
		answered; /* the serial of the last creation of it that the client has a reply to */
	bool renamed_away; /* is how it last became free */
	bool extra;        /* a late creation has made its object, which the daemon is to remove */
};

struct sim_nas {
	uint64_t verifiers[MAX_LINKS]; /* by node */
	struct sim_nas_block blocks[FILES][BLOCKS];
	struct sim_nas_name names[NAMES];
	uint32_t last_object;
	bool other_host_paused; /* the other host leaves the contested names alone */
};

/* What the NAS keeps of a call, which it may carry out when the call itself is long gone. */
struct sim_nas_op {
	const struct proc *proc;
	uint32_t object, block, version;
	bool stable;
	bool unchecked;
	uint32_t serial; /* of a creation, which travels as its mode */
	unsigned name, target;
	nfstime3 atime;
};

extern struct sim_nas nas;

void sim_nas_begin(void);
void sim_nas_restart(unsigned node);

nfs_fh3 sim_nas_handle(const uint32_t *object);
struct sim_nas_op sim_nas_op_of(const struct call *call);
void sim_nas_execute(unsigned node, const struct sim_nas_op *op, struct reply *reply);

#endif
