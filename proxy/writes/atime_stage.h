/*
 * This stage corrects the atime of a new directory, symbolic link or special file.
 *
 * The replay stage gives each such object an atime mark (see evidence.h), taken from an estimate of
 * the NAS's clock. This stage improves that estimate from the reply. If the mark turns out to be
 * far from the NAS's time, it sends a SETATTR that sets the atime to the server's time.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_ATIME_STAGE_H
#define PROXY_WRITES_ATIME_STAGE_H

#include "metacache/nas_clock.h"
#include "proxy/core/request.h"

struct stage *atime_stage_new(struct nas_clock *clock, struct stage *next);

/* Returns an atime for a new object that is close to the NAS's time and very likely unique. */
nfstime3 atime_stage_make_mark(struct nas_clock *clock);

#endif
