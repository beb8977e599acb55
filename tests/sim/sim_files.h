/*
 * Simulates a program that reads, writes, commits and truncates files. Like Linux, it rewrites a
 * block if the COMMIT's verifier differs from the WRITE's. It checks that all data reported as
 * stable is stable on the NAS.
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

/* Starts a random operation if `busy`, and otherwise only commits what has been written. */
void sim_files_step(bool busy);

/* Checks that the NAS has the last version of every block on disk. */
void sim_files_verify(void);

#endif
