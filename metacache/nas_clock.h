/*
 * Estimates the time on the NAS, for each file system of an export. Any thread may call these
 * functions.
 *
 * Two changes within one tick of the NAS's clock get the same times. So a version's contents may be
 * cached only once it has settled, when that clock is a margin past its ctime. NFSv3 has no call
 * that returns the time, and the host's wall clock may differ by any amount, so `now` only has to
 * count nanoseconds steadily. We keep a lower bound of the NAS's time, which advances slightly
 * slower than `now`.
 *
 * Every ctime is such a bound, unless it came from a clock that was ahead. So a time needs support:
 * - The latest ctimes of three objects show that the clock is past the earliest of them.
 * - A ctime that is seen to change gives an upper bound, and times above that are ignored for an
 *   hour. Once a second object's change agrees, it also gives a lower bound.
 * - If a change shows that the clock went back, by a step or between nodes, ages are reduced by
 *   that skew for an hour.
 * - Where times are finer than a millisecond, an atime counts like a ctime. It needs no support for
 *   the age of its own file, or if it is seen to advance.
 */
#ifndef METACACHE_NAS_CLOCK_H
#define METACACHE_NAS_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

struct nas_clock;

/* Returns NULL if memory is short. */
struct nas_clock *nas_clock_new(void);
void nas_clock_free(struct nas_clock *clock);

/* These flags tell nas_clock_observe() what a set of attributes shows. */
#define NAS_CLOCK_SAMPLE 1U   /* the NAS has just returned them */
#define NAS_CLOCK_CHANGED 2U  /* the object got its ctime between `since` and `now` */
#define NAS_CLOCK_ACCESSED 4U /* its atime was seen to advance */

/*
 * Records the `evidence` in `attributes`. Returns their age: a lower bound of how long ago the
 * NAS's clock passed the ctime, or 0 if that is unknown. All workers share the clock's lock, so
 * this does everything for one object in one call.
 */
int64_t nas_clock_observe(struct nas_clock *clock, const fattr3 *attributes, unsigned evidence,
			  int64_t since, int64_t now);

/* These are shorthands for nas_clock_observe() with one kind of evidence, or none. */
void nas_clock_sample(struct nas_clock *clock, const fattr3 *attributes, int64_t now);
void nas_clock_note_change(struct nas_clock *clock, const fattr3 *attributes, int64_t since,
			   int64_t now);
int64_t nas_clock_age(struct nas_clock *clock, const fattr3 *attributes, int64_t now);

/* Records that this NAS can change an mtime without the ctime. Ages then count from the later. */
void nas_clock_note_lagging_ctime(struct nas_clock *clock);

void nas_clock_note_time_delta(struct nas_clock *clock, nfstime3 time_delta);

/* Returns the largest `time_delta` from FSINFO, or 0. It takes no lock. */
int64_t nas_clock_time_delta(const struct nas_clock *clock);

/* Returns true if some ctime was in whole seconds, and FSINFO has yet to give `time_delta`. */
bool nas_clock_needs_time_delta(const struct nas_clock *clock);

/* Returns the age from which no further change can get this same ctime. It takes no lock. */
int64_t nas_clock_margin(const struct nas_clock *clock, nfstime3 ctime, int64_t now);

/* Returns a slightly early estimate of the NAS's time, or 0 if no change has been seen yet. */
int64_t nas_clock_now(struct nas_clock *clock, int64_t now);

#endif
