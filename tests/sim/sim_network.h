/*
 * Simulates the network. A wire is the path from this host to one server address. This module
 * implements nas_conn.h over the wires, and replaces nas_conn.c at link time.
 */
#ifndef TESTS_SIM_SIM_NETWORK_H
#define TESTS_SIM_SIM_NETWORK_H

#include "proxy/lib/address.h"
#include "tests/sim/sim.h"

/* The faults that a wire, or the node behind it, can have. */
enum wire_condition {
	WIRE_CUT,        /* nothing passes */
	WIRE_PAUSED,     /* nothing passes, but sent packets may arrive up to two minutes late */
	WIRE_ONE_WAY,    /* calls arrive, but nothing comes back */
	WIRE_SILENT,     /* TCP works, but the node does not process calls */
	WIRE_SMALL_ONLY, /* a READ's or WRITE's data blocks its connection */
	WIRE_REFUSING,
	WIRE_RESETS_ON_MUTATION, /* a mutation often gets a reset instead of a reply */
	WIRE_DROPS_REPLIES,      /* a few replies are never sent */
	WIRE_JUKEBOX,
	WIRE_SLOW_DISKS, /* calls are slow, but probes are not */
	WIRE_SLOW,
	WIRE_CONDITION_COUNT,
};

struct sim_wire {
	unsigned node;
	bool joined; /* the conf file joins wires 0 and 1 into one node */
	int64_t condition_until[WIRE_CONDITION_COUNT];
};

/* These counters cover the calls of the client and of the stages, but not probes. */
struct sim_traffic {
	uint64_t bytes, hedged_bytes;
	unsigned abandoned;
	unsigned answered[MAX_LINKS];
};

extern struct sim_wire wires[MAX_LINKS];
extern struct sim_traffic traffic;

union address sim_network_address(unsigned wire);

/* Sets the range of a slow node's delay for each call. The default is up to 30 s. */
void sim_network_set_delay(int64_t min, int64_t max);

/* Resets the network, so that wire i leads to node i. */
void sim_network_begin(void);
void sim_network_step(void);

/* Returns whether no call of a closed connection is still queued at a node or on a wire. */
bool sim_network_is_quiet(void);

/* Resets all connections on the wire. */
void sim_network_reset(unsigned wire);

/* Frees what is left. All connections must be closed. */
void sim_network_end(void);

#endif
