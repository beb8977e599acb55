/*
 * The clock, random numbers and log of the simulation. They replace the daemon's own at link time,
 * so that the seed alone determines a run. A run with one seed is called a schedule. The whole
 * simulation runs on one thread.
 */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include <stdbool.h>

#include "proxy/lib/clock.h"

/* A packet takes one step to travel, and the daemon's stages get one tick per step. */
#define STEP (10 * MILLISECOND)

/* This is the default of the link_timeout setting. */
#define LINK_TIMEOUT (2 * SECOND)

/* A node that is not stalled works through its queue in at most this time. */
#define QUEUE_TIME (2500 * MILLISECOND)

#define MAX_LINKS 4
#define WORKERS 2

void sim_begin(uint64_t seed, bool tracing);
void sim_step(void);

unsigned random_below(unsigned limit);
bool one_in(unsigned odds);

/* Returns a value from `min` to `max`, inclusive. */
int64_t random_span(int64_t min, int64_t max);

/* Prints a line with the simulated time, if this schedule is being traced. */
void sim_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Marks the schedule as failed. It still runs to its end, so that all memory is freed. */
void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the message of this schedule's first failure, or NULL. */
const char *sim_failure(void);

#endif
