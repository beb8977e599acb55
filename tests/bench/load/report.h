/* Prints what a run measured, for people or as JSON. */
#ifndef LOAD_REPORT_H
#define LOAD_REPORT_H

#include "job.h"

struct report {
	const struct job *main;
	const struct job *beside;    /* or NULL */
	const struct job *warm_up;   /* or NULL */
	const struct job *read_back; /* or NULL */
	uint64_t jukeboxes;
	uint64_t reconnects;
};

void report_text(const struct report *report);
void report_json(const struct report *report);

#endif
