/* A checkpoint: --ranks files are written at once, committed, renamed, and read back at once. */
#ifndef LOAD_CHECKPOINT_H
#define LOAD_CHECKPOINT_H

#include "job.h"

/* Each job gets the sum of all ranks. The writing's time includes making and renaming the files. */
void checkpoint_run(struct mount *mount, struct job *writing, struct job *reading);

#endif
