/*
 * What an export's replies say about the time on the NAS, for each of its file systems. The host's
 * wall clock plays no part: `now` need only count nanoseconds steadily. doc/caching.md has the
 * rules. Any thread.
 *
 * Every ctime is a lower bound of the NAS's time, unless it was stamped by a clock that was ahead.
 * So a time counts only once several objects or two changes show it. A change that is seen to
 * happen gives an upper bound as well, and that overrules times from the future.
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

/* Takes in attributes that a reply has just brought. */
void nas_clock_sample(struct nas_clock *clock, const fattr3 *attributes, int64_t now);

/* The object got this ctime at some moment between `since` and now. */
void nas_clock_note_change(struct nas_clock *clock, const fattr3 *attributes, int64_t since,
			   int64_t now);

/* A read has given the object this atime. */
void nas_clock_note_access(struct nas_clock *clock, const fattr3 *attributes, int64_t now);

/* On this NAS a write can move the mtime alone, so that counts as the time of a change too. */
void nas_clock_note_lagging_ctime(struct nas_clock *clock);

void nas_clock_note_time_delta(struct nas_clock *clock, nfstime3 time_delta);

/* Whether the margin of some ctime depends on a `time_delta` that is not known yet. */
bool nas_clock_needs_time_delta(const struct nas_clock *clock);

/* For how long the NAS's clock has at least been past their ctime; 0 if that is not known. */
int64_t nas_clock_age(struct nas_clock *clock, const fattr3 *attributes, int64_t now);

/* The age from which no further change can get this same ctime. */
int64_t nas_clock_margin(const struct nas_clock *clock, nfstime3 ctime, int64_t now);

/* The NAS's time, a little early. Returns 0 if no change has been seen to happen. */
int64_t nas_clock_now(struct nas_clock *clock, int64_t now);

#endif
