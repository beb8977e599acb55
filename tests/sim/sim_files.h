/*
 * A program that reads, writes, commits and truncates. Like Linux, it writes a block again when the
 * COMMIT's verifier is not the WRITE's. What it is told is stable must be so on the NAS.
 */
#ifndef TESTS_SIM_SIM_FILES_H
#define TESTS_SIM_SIM_FILES_H

#include "tests/sim/sim.h"

#define READERS 3

struct sim_files_stats {
	unsigned verifier_changes;
	int64_t longest_read;
};

extern struct sim_files_stats sim_files_stats;

void sim_files_begin(void);
void sim_files_end(void);

/* Unless `busy`, it only commits what it has written. */
void sim_files_step(bool busy);

/* Checks that the NAS holds all that was written. */
void sim_files_verify(void);

#endif
