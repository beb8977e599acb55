/*
 * A program that reads, writes, commits and truncates. Like Linux, it writes a block again when the
 * COMMIT's verifier is not the WRITE's. What it is told is stable must be so on the NAS.
 */
#ifndef TESTS_SIM_FILES_H
#define TESTS_SIM_FILES_H

#include "tests/sim/world.h"

#define READERS 3

struct files_record {
	unsigned verifier_changes;
	int64_t longest_read;
};

extern struct files_record files_record;

void files_begin(void);
void files_end(void);

/* Unless `busy`, it only commits what it has written. */
void files_step(bool busy);

/* Checks that the NAS holds all that was written. */
void files_audit(void);

#endif
