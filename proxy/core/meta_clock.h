/*
 * This is the clock of the metadata cache and of each export's nas_clock, in nanoseconds. It starts
 * at the wall clock and then advances with the monotonic one, so saved times stay meaningful across
 * a restart. Any thread may read it.
 */
#ifndef PROXY_CORE_META_CLOCK_H
#define PROXY_CORE_META_CLOCK_H

#include <stdint.h>

/* Sets the clock from the wall clock. The main thread calls this before any worker starts. */
void meta_clock_init(void);

int64_t meta_now(void);

/* Converts a value of clock_now(). */
int64_t meta_time(int64_t clock);

#endif
