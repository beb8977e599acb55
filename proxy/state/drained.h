/* Keeps the drained servers in state_dir. doc/operations.md gives the format. Main thread. */
#ifndef PROXY_STATE_DRAINED_H
#define PROXY_STATE_DRAINED_H

#include "proxy/lib/state_file.h"
#include "proxy/state/server_set.h"

/* Fills an empty set, waiting on the disk. A file that cannot be used leaves it empty. */
struct state_file *drained_open(const char *state_dir, struct workqueue *workqueue,
				struct server_set *set);

#endif
