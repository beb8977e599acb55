/*
 * The commands that act on the whole cluster. Main thread only.
 *
 *   {"command": "refresh-cluster", "paths": [...]}
 *   {"command": "share", "paths": [...], "pass": "first", "total_bytes": 1000}
 *
 * "refresh-cluster" refreshes on this host, and then tells the other hosts to do so.
 *
 * "share" loads data that the client has measured into the shared tier. The "first" pass skips data
 * that other hosts have claimed, so that all hosts fetch in parallel. The "last" pass waits for
 * those hosts, and fetches what they have left. "check" only counts what is in the tier, and "fit"
 * only reports whether the data would be refused as too large.
 */
#ifndef PROXY_TASKS_TASK_CLUSTER_H
#define PROXY_TASKS_TASK_CLUSTER_H

#include "proxy/tasks/task_command.h"

extern const struct command_ops refresh_cluster_command, share_command;

#endif
