/*
 * Remembers the names of the files that an export's clients have written recently, so that status
 * can name the file that waits for a fence. The metadata cache cannot do this, because it keeps no
 * names without a `ttl`.
 *
 * Any thread may use the table. A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_FILE_NAMES_H
#define PROXY_WRITES_FILE_NAMES_H

#include <limits.h>

#include "proxy/core/request.h"

/* `file` and `dir` are hashes of handles. */
struct file_name {
	uint64_t file, dir;
	char text[NAME_MAX + 1];
};

struct file_names;

struct file_names *file_names_new(void);
void file_names_free(struct file_names *names);

/* Finds the name that `file` was last created, looked up or renamed to, or returns false. */
bool file_names_find(struct file_names *names, const nfs_fh3 *file, struct file_name *name);

/* Creates the stage that fills `names` from the calls that pass through it. */
struct stage *file_names_stage_new(struct file_names *names, struct stage *next);

#endif
