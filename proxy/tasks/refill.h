/*
 * Loads a pinned dataset again when its data has left the cache. It counts what is cached of each,
 * which costs the NAS nothing. For one that falls short, it sends the requests that "nfsplus warm"
 * would, with the credential of one of its pins. refill_schedule.h says when. Main thread only.
 */
#ifndef PROXY_TASKS_REFILL_H
#define PROXY_TASKS_REFILL_H

#include <jansson.h>

#include "proxy/tasks/task.h"

struct tasks;
struct refills;

struct refills *refills_new(struct tasks *tasks);

/* No command or sweep may be left. */
void refills_free(struct refills *refills);

/* Call this every second. */
void refills_tick(struct refills *refills, int64_t now);

/* Has these datasets compared with the NAS, because their files may have changed unseen. */
void refills_request_check(struct refills *refills, uint64_t datasets);

/* Lets all datasets be tried again at once, as the settings have changed. */
void refills_retry(struct refills *refills);

/* Cancels the refills of these datasets and forgets their state, as a user is warming them. */
void refills_forget(struct refills *refills, uint64_t datasets);

/*
 * Cancels the refills of those `datasets` that are not pinned. Returns true once they have ended.
 */
bool refills_stop_unpinned(struct refills *refills, uint64_t datasets);

/* Adds "reloading" and "problem" to a dataset's object in the result of "datasets". */
void refills_describe(const struct refills *refills, unsigned slot, json_t *dataset);

void refills_add_warnings(const struct refills *refills, json_t *warnings, bool with_paths);

#endif
