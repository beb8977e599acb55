/* Injects faults into the simulated network, NAS and daemon. */
#ifndef TESTS_SIM_SIM_FAULTS_H
#define TESTS_SIM_SIM_FAULTS_H

#include "tests/sim/sim.h"

enum sim_fault {
	FAULT_CUT,
	FAULT_ONE_WAY,
	FAULT_SILENCE,
	FAULT_STALL,
	FAULT_PAUSE,
	FAULT_SMALL_ONLY,
	FAULT_RESET,
	FAULT_LOST_REPLIES,
	FAULT_FORGOTTEN_REPLIES,
	FAULT_FLAPPING,
	FAULT_BLACKOUT,
	FAULT_NODE_RESTART,
	FAULT_FLOAT,
	FAULT_JUKEBOX,
	FAULT_SLOW_DISKS,
	FAULT_SLOW_NAS,
	FAULT_CRASH,
	FAULT_ORDERLY_RESTART,
	FAULT_COUNT,
};

void sim_faults_begin(unsigned links);

/* Starts a fault that lasts for `duration`. Faults that need a wire get a random one. */
void sim_faults_inject(enum sim_fault fault, int64_t duration);
void sim_faults_step(void);
bool sim_faults_are_over(void);

/*
 * Returns whether the write verifier may change, which needs both a restart of the daemon and the
 * possible loss of a node.
 */
bool sim_faults_allow_new_verifier(void);

#endif
