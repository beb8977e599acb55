/*
 * Makes the list of --save-list from the daemon's records (trace/trace_reads.h): each file that was
 * read, once, in the order of its first READ, under the path that it has at the end. Only the main
 * thread calls these functions.
 */
#ifndef PROXY_CLI_READ_LIST_H
#define PROXY_CLI_READ_LIST_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "proxy/cli/path_mapper.h"

struct read_list;

struct read_list_counts {
	uint64_t listed;
	uint64_t removed; /* after they were read */
	uint64_t unknown; /* their paths are not known */
};

struct read_list *read_list_new(void);
void read_list_free(struct read_list *list);

void read_list_add(struct read_list *list, const json_t *records);

/*
 * The kernel may have looked a file up before the trace began. If only its directory is known, this
 * looks for its file id there, through a mount. That can block for as long as the NAS is down.
 */
void read_list_find_names(struct read_list *list, const struct path_mapper *mapper);

/* Writes the files at or below `filter`, which is an escaped path, or "" for all. Call it once. */
struct read_list_counts read_list_write(struct read_list *list, const char *filter, FILE *out);

#endif
