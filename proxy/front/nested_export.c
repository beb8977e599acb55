#include "proxy/front/nested_export.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Commands share one reply to EXPORT, or one failure, for this long. */
#define EXPORT_LIST_TTL (2 * SECOND)

struct nested_export_task {
	struct mount_task task;
	struct mounted_path base;
};

static void
succeed(struct mount_task *task)
{
	mount_task_finish(task, &(struct path_walk_result){ .status = MNT3_OK });
}

/* Returns the nested export that contains the requested path, or NULL if none needs mounting. */
static const char *
find_unmounted_base(const struct mount_task *task, char buffer[WIRE_MAX_STRING + 1])
{
	const char *base = mount_task_find_base(task, &task->front_export->export_list,
						task->requested_path, buffer);
	struct mounted_path mounted;

	if (base == NULL || base[0] == '\0' ||
	    (mounted_paths_find(task->export->mounts, task->requested_path, &mounted) &&
	     strlen(mounted.path) >= strlen(base)))
		return NULL;
	return base;
}

static void
handle_base_mnt(struct mount_task *task)
{
	struct mounted_path *base = &CONTAINER_OF(task, struct nested_export_task, task)->base;

	if (task->mnt_status != MNT3_OK) {
		mount_task_fail(task, task->mnt_status, "the NAS's mountd refuses its export");
		return;
	}
	base->handle = task->mnt_handle;
	mount_task_record(task, base);
	succeed(task);
}

static void
mount_base(struct mount_task *task)
{
	struct mounted_path *base = &CONTAINER_OF(task, struct nested_export_task, task)->base;
	char buffer[WIRE_MAX_STRING + 1];
	const char *path = find_unmounted_base(task, buffer);

	if (path == NULL) {
		succeed(task);
		return;
	}
	snprintf(base->path, MOUNT_PATH_SIZE, "%s", path);
	memcpy(base->real_path, base->path, MOUNT_PATH_SIZE);
	mount_task_send_mnt(task, base->path, "", handle_base_mnt);
}

static void
start(struct mount_task *task)
{
	int64_t listed_at = task->front_export->export_list_at;
	bool has_list = listed_at != 0 && clock_now() - listed_at < EXPORT_LIST_TTL;
	char buffer[WIRE_MAX_STRING + 1];

	if ((has_list && find_unmounted_base(task, buffer) == NULL) ||
	    !mount_task_connect(task, false))
		succeed(task);
	else if (has_list)
		mount_base(task);
	else
		mount_task_send_export(task, mount_base);
}

/* Caches an empty export list, so that the next commands do not wait for mountd as well. */
static void
on_mountd_failed(struct mount_task *task, const char *errmsg)
{
	(void)errmsg;
	reply_clear(&task->front_export->export_list);
	task->front_export->export_list_at = clock_now();
	succeed(task);
}

struct mount_task *
nested_export_task_new(void)
{
	static const struct mount_task_ops ops = { .start = start,
						   .mountd_failed = on_mountd_failed };
	struct nested_export_task *nested = NEW(struct nested_export_task);

	nested->task.ops = &ops;
	return &nested->task;
}
