/*
 * Converts a task from and to the JSON of the control socket: the request, the progress lines and
 * the result. Paths are escaped in both directions, because JSON holds only UTF-8. Main thread
 * only.
 *
 *   {"command": "warm", "paths": [{"mount": "/data", "below": "a/b"}],
 *    "user": {"uid": 1, "gid": 1, "groups": [1]}}
 *   {"progress": {"found": 9, "done": 0, "bytes": 0, "counted": false}}
 *   {"result": {"done": 9, "notes": [{"path": 0, "kind": "no_ttl"}], ...}}
 */
#ifndef PROXY_TASKS_TASK_JSON_H
#define PROXY_TASKS_TASK_JSON_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/tasks/task.h"

#define TASK_MAX_PATHS 1024

/*
 * Fills in a task whose `kind` is set and whose `caller` is the sender. Returns an error message or
 * NULL. Call task_json_clear() in either case.
 */
const char *task_json_parse(struct task *task, const json_t *request, const struct config *config,
			    bool needs_paths);
void task_json_clear(struct task *task);

json_t *task_json_progress(const struct task *task);

/* Returns the value of "result". */
json_t *task_json_result(const struct task *task);

#endif
