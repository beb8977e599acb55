/*
 * Saves the set of drained servers in state_dir, so that a drain survives a restart. formats.md
 * gives the format. Only the main thread may use this.
 */
#ifndef PROXY_STATE_DRAINED_H
#define PROXY_STATE_DRAINED_H

#include "proxy/lib/state_file.h"
#include "proxy/state/server_set.h"

/*
 * Loads the file into the empty `set`, blocking on the disk. If the file is unusable, `set` stays
 * empty. Call state_file_save() on the result after each change to `set`.
 */
struct state_file *drained_open(const char *state_dir, struct workqueue *workqueue,
				struct server_set *set);

#endif
