/*
 * Time, chance and the log of a simulation. They take the place of the daemon's own at link time,
 * so that a seed decides all that happens. One thread.
 */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include <stdbool.h>

#include "proxy/lib/clock.h"

/* A packet takes one step, and the daemon's stages get a tick in each. */
#define STEP (10 * MILLISECOND)

/* The default. */
#define LINK_TIMEOUT (2 * SECOND)

/* The longest that a node which is at work takes to get through its queue. */
#define QUEUE_TIME (2500 * MILLISECOND)

#define MAX_LINKS 4
#define WORKERS 2

void sim_begin(uint64_t seed, bool tracing);
void sim_step(void);

unsigned random_below(unsigned limit);
bool one_in(unsigned odds);
int64_t random_span(int64_t min, int64_t max);

void sim_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Notes a broken promise. The schedule runs on, so that all is freed. */
void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The first of this schedule, or NULL. */
const char *sim_failure(void);

#endif
