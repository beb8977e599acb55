/*
 * Formats the line that shows the progress of a warm-up on a terminal. It does no I/O, and any
 * thread may call it.
 */
#ifndef PROXY_CLI_PROGRESS_BAR_H
#define PROXY_CLI_PROGRESS_BAR_H

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_BAR_SIZE 128

struct progress_bar {
	uint64_t done, total;
	bool total_known; /* false while `total` is still being counted */
	double seconds;   /* the time that `done` took */
	bool in_bytes;    /* the counts are bytes, and not files and directories */
};

/* Writes the bar into `line`, shortened to less than `columns` characters, and returns `line`. */
const char *progress_bar_format(const struct progress_bar *bar, unsigned columns,
				char line[PROGRESS_BAR_SIZE]);

#endif
