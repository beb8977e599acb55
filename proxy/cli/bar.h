/* The line that shows a command's progress on a terminal. Pure. */
#ifndef PROXY_CLI_BAR_H
#define PROXY_CLI_BAR_H

#include <stdbool.h>
#include <stdint.h>

#define BAR_SIZE 128

struct bar {
	uint64_t done, found;
	bool counted;   /* `found` is the total */
	double seconds; /* that `done` took */
	bool in_bytes;  /* and not in items, which are files and folders */
};

/* Returns the line, which is shorter than `columns`. */
const char *bar_format(const struct bar *bar, unsigned columns, char line[BAR_SIZE]);

#endif
