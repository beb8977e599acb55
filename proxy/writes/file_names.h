/*
 * The names of the files that an export's clients have lately written, so that status can say which
 * file a fence holds up. The metadata cache keeps no names without a `ttl`. Any thread.
 */
#ifndef PROXY_WRITES_FILE_NAMES_H
#define PROXY_WRITES_FILE_NAMES_H

#include <limits.h>

#include "proxy/core/request.h"

/* Objects go by the hashes of their handles. */
struct file_name {
	uint64_t file, dir;
	char text[NAME_MAX + 1];
};

struct file_names;

struct file_names *file_names_new(void);
void file_names_free(struct file_names *names);

/* Finds the name under which the file was last made, looked up or renamed. */
bool file_names_find(struct file_names *names, const nfs_fh3 *file, struct file_name *name);

/* The stage that learns them from the calls that pass. Its worker's thread. */
struct stage *file_names_stage_new(struct file_names *names, struct stage *next);

#endif
