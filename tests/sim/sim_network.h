/* The wires to the NAS, and the functions of proxy/link/nas_conn.h over them. */
#ifndef TESTS_SIM_SIM_NETWORK_H
#define TESTS_SIM_SIM_NETWORK_H

#include "proxy/lib/address.h"
#include "tests/sim/sim.h"

/* What can be the matter with a wire, or with the node at its end. */
enum wire_condition {
	WIRE_CUT,        /* nothing passes */
	WIRE_PAUSED,     /* nothing passes, and what was sent may still arrive two minutes later */
	WIRE_ONE_WAY,    /* calls arrive, and nothing comes back */
	WIRE_SILENT,     /* TCP works, and the node sits on the calls */
	WIRE_SMALL_ONLY, /* a block of data stops its connection */
	WIRE_REFUSING,
	WIRE_RESETS_ON_MUTATION, /* connections often break in place of a mutation's reply */
	WIRE_DROPS_REPLIES,      /* now and then a reply is not sent */
	WIRE_JUKEBOX,
	WIRE_SLOW_DISKS, /* probes are still prompt */
	WIRE_SLOW,
	WIRE_CONDITION_COUNT,
};

struct sim_wire {
	unsigned node;
	bool joined; /* the conf file says that wires 0 and 1 lead to one node */
	int64_t condition_until[WIRE_CONDITION_COUNT];
};

/* Of the client's calls and the stages' own, but not of probes. */
struct sim_traffic {
	uint64_t bytes, hedged_bytes;
	unsigned abandoned;
	unsigned answered[MAX_LINKS];
};

extern struct sim_wire wires[MAX_LINKS];
extern struct sim_traffic traffic;

union address sim_network_address(unsigned wire);

/* How long a slow node takes over each call. Unless this is set, anything up to 30 s. */
void sim_network_set_delay(int64_t min, int64_t max);

/* Wire i leads to node i. */
void sim_network_begin(void);
void sim_network_step(void);

/* Whether neither the NAS nor a wire holds a call whose connection is closed. */
bool sim_network_is_quiet(void);

/* Breaks the wire's connections. */
void sim_network_reset(unsigned wire);

/* All connections must be closed. */
void sim_network_end(void);

#endif
