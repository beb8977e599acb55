/*
 * The commands that list datasets and release what is cached. "drop" removes the cached metadata
 * and data below some paths, and the sender's pins there. Main thread only.
 *
 *   {"command": "datasets"}
 *   {"command": "unpin", "tag": "job-1"}, or with "paths"
 *   {"command": "drop", "paths": [...]}
 */
#ifndef PROXY_TASKS_TASK_DATASETS_H
#define PROXY_TASKS_TASK_DATASETS_H

#include "proxy/tasks/task_command.h"

extern const struct command_ops datasets_command, unpin_command, drop_command;

#endif
