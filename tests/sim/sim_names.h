/*
 * Programs that make, link, move and remove names. Each has names of its own and one call at a
 * time, so it knows what a single attempt would answer and do.
 */
#ifndef TESTS_SIM_SIM_NAMES_H
#define TESTS_SIM_SIM_NAMES_H

void sim_names_begin(void);
void sim_names_step(void);

/* Checks that nothing has changed since the last answers. */
void sim_names_verify(void);

#endif
