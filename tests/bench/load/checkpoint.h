/* A checkpoint: --ranks files are written at once, committed, renamed, and read back at once. */
#ifndef LOAD_CHECKPOINT_H
#define LOAD_CHECKPOINT_H

#include "job.h"

/*
 * `writing` and `reading` get the sums of all ranks. The time of `writing` includes creating and
 * renaming the files.
 */
void checkpoint_run(struct mount *mount, struct job *writing, struct job *reading);

#endif
