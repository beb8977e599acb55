/*
 * Simulates programs that create, link, rename and remove names. Each program has its own names and
 * one call in flight, so it knows what a call must return and do if it is executed exactly once.
 */
#ifndef TESTS_SIM_SIM_NAMES_H
#define TESTS_SIM_SIM_NAMES_H

void sim_names_begin(void);
void sim_names_step(void);

/* Checks that no late copy of a call has changed a name since the last reply. */
void sim_names_verify(void);

#endif
