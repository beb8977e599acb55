/* Prints what a run measured, for people or as JSON. */
#ifndef LOAD_REPORT_H
#define LOAD_REPORT_H

#include "job.h"

/* `beside` may be NULL. */
void report_text(const struct job *job, const struct job *beside, uint64_t jukeboxes);
void report_json(const struct job *job, const struct job *beside, uint64_t jukeboxes);

#endif
