/*
 * The commands that make up a warm-up of data. The client drives it, because a long list of paths
 * takes many requests. Main thread only.
 *
 *   {"command": "measure", "paths": [...], "warmup": 0, "selective": false}
 *   {"command": "enrol", "warmup": 7, "pin": {"tag": "job-1", "seconds": 3600}}
 *   {"command": "load", "paths": [...], "warmup": 7, "last": true}
 *
 * The result of the first "measure" has the "warmup" id for all later requests. "enrol" checks that
 * the data fits, and registers it in the catalog. A "measure" without "warmup" only measures.
 */
#ifndef PROXY_TASKS_TASK_WARM_H
#define PROXY_TASKS_TASK_WARM_H

#include "proxy/tasks/task_command.h"

extern const struct command_ops measure_command, enrol_command, load_command;

/*
 * Ends the warm-ups whose clients have been silent for too long. With a `now` of INT64_MAX, it ends
 * all that are idle.
 */
void task_warm_expire(struct tasks *tasks, int64_t now);

#endif
