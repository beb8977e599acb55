/* The wires to the NAS, and the functions of proxy/link/channel.h over them. */
#ifndef TESTS_SIM_NETWORK_H
#define TESTS_SIM_NETWORK_H

#include "proxy/config/address.h"
#include "tests/sim/world.h"

/* What can be the matter with a wire, or with the node at its end. */
enum ailment {
	AIL_CUT,        /* nothing passes */
	AIL_PAUSED,     /* nothing passes, and what was sent may still arrive two minutes later */
	AIL_ONE_WAY,    /* calls arrive, and nothing comes back */
	AIL_SILENT,     /* TCP works, and the node sits on the calls */
	AIL_SMALL_ONLY, /* a block of data stops its connection */
	AIL_REFUSING,
	AIL_FRAGILE,   /* connections often break in place of a mutation's reply */
	AIL_FORGETFUL, /* now and then a reply is not sent */
	AIL_JUKEBOX,
	AIL_SLOW_DISKS, /* probes are still prompt */
	AIL_SLOW,
	AIL_COUNT,
};

struct wire {
	unsigned node;
	bool joined; /* the conf file says that wires 0 and 1 lead to one node */
	int64_t ails_until[AIL_COUNT];
};

/* Of the client's calls and the stages' own, but not of probes. */
struct traffic {
	uint64_t bytes, hedged_bytes;
	unsigned abandoned;
	unsigned answered[MAX_LINKS];
};

extern struct wire wires[MAX_LINKS];
extern struct traffic traffic;

union address address_of_wire(unsigned wire);

/* How long a slow node takes over each call. Unless this is set, anything up to 30 s. */
void network_set_slowness(int64_t least, int64_t most);

/* Wire i leads to node i. */
void network_begin(void);
void network_step(void);

/* Whether neither the NAS nor a wire holds a call whose connection is closed. */
bool network_is_quiet(void);

/* Breaks the wire's connections. */
void network_reset(unsigned wire);

/* All connections must be closed. */
void network_end(void);

#endif
