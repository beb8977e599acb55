/*
 * The stage that sees to the atime of a new directory, symbolic link or device. The replay stage
 * gives each an atime by which it can recognise it, from an estimate of the NAS's clock. This stage
 * corrects the estimate from the reply, and the atime too if it was off. Its worker's thread.
 */
#ifndef PROXY_WRITES_ATIME_STAGE_H
#define PROXY_WRITES_ATIME_STAGE_H

#include "metacache/nas_clock.h"
#include "proxy/core/request.h"

struct stage *atime_stage_new(struct nas_clock *clock, struct stage *next);

/* An atime for a new object, which is close to the NAS's time and which no other is likely to have.
 */
nfstime3 atime_stage_make_mark(struct nas_clock *clock);

#endif
