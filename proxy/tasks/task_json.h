/*
 * Converts a task from and to the JSON of the control socket: the request, the progress lines and
 * the result. Paths are escaped in both directions, because JSON holds only UTF-8. Main thread
 * only.
 *
 *   {"command": "warm", "paths": [{"mount": "/data", "below": "a/b"}],
 *    "mounts": [{"point": "/mnt/train", "mount": "/data", "below": ""}],
 *    "user": {"uid": 1, "gid": 1, "groups": [1]}}
 *   {"progress": {"found": 9, "done": 0, "bytes": 0, "counted": false}}
 *   {"result": {"done": 9, "notes": [{"path": 0, "kind": "no_ttl"}], ...}}
 *
 * If a path is bad and not marked "optional", the result says "refused", and nothing has been done.
 * With "check", nothing is done in any case.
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

/*
 * Returns the well-formed elements of the request's "mounts", without any other members. They are
 * saved with a pin, and arbitrary JSON from a user could make that file too deep to be read again.
 */
json_t *task_json_copy_mounts(const json_t *request);

/*
 * Returns an optional element of "paths" for a path that is relative to the export's root. Only
 * with `ask_mountd` is it found in a nested export that has never been mounted.
 */
json_t *task_json_path(const struct export *export, const char *path, bool ask_mountd);

/* Adds an optional target that no request has named. This may move the other targets. */
void task_json_add_target(struct task *task, size_t export, const char *path);

/* These convert a path. The second also normalizes it, and returns false if it is not valid. */
json_t *task_json_escape(const char *path);
bool task_json_unescape(const json_t *json, char path[PATH_MAX]);

json_t *task_json_progress(const struct task *task);

/* Returns the value of "result". */
json_t *task_json_result(const struct task *task);

#endif
