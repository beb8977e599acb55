/* The line that shows a command's progress on a terminal. Pure. */
#ifndef PROXY_CLI_PROGRESS_BAR_H
#define PROXY_CLI_PROGRESS_BAR_H

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_BAR_SIZE 128

struct progress_bar {
	uint64_t done, total;
	bool total_known; /* `found` is the total */
	double seconds;   /* that `done` took */
	bool in_bytes;    /* and not in items, which are files and folders */
};

/* Returns the line, which is shorter than `columns`. */
const char *progress_bar_format(const struct progress_bar *bar, unsigned columns,
				char line[PROGRESS_BAR_SIZE]);

#endif
