/*
 * Fuzzes the control socket's requests for tasks and traces. Each is refused, or has paths inside
 * an export.
 */
#include <assert.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/tasks/task_json.h"
#include "proxy/trace/trace_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct config *
load_config(void)
{
	static const char text[] = "[export /data]\nservers = 192.0.2.11\n"
				   "[export /data/inner]\nservers = 192.0.2.12\n"
				   "[rule sets]\npath = /data/sets\nttl = 1d\n";
	static struct config *config;
	char *errors;

	if (config == NULL)
		config = config_parse("conf", text, strlen(text), &errors);
	assert(config != NULL);
	return config;
}

static void
check_target(const struct task_target *target)
{
	char normal[PATH_MAX];

	if (target->state == TARGET_FAILED)
		return;
	assert(target->export < load_config()->export_count);
	snprintf(normal, sizeof(normal), "%s", target->path);
	assert(path_normalize(normal) && strcmp(normal, target->path) == 0);
}

static void
read_as(uint32_t uid, const json_t *request)
{
	struct task task = { .caller = { .uid = uid, .gid = uid } };

	if (task_json_parse(&task, request, load_config(), false) == NULL) {
		json_t *result = task_json_result(&task);

		assert(uid == 0 || (task.caller.uid == uid && task.caller.gid == uid &&
				    task.caller.group_count == 0));
		for (size_t i = 0; i < task.target_count; i++)
			check_target(&task.targets[i]);
		for (size_t i = 0; i < task.mount_count; i++)
			assert(task.mounts[i].export < load_config()->export_count);
		json_decref(result);
	}
	task_json_clear(&task);
}

static void
read_as_trace(const json_t *request)
{
	static struct export exports[2];
	const struct active_config active = { load_config(), exports };
	struct trace_filter filter;

	if (trace_filter_parse(&filter, request, &active) != NULL)
		return;
	assert(filter.by_user == (json_object_get(request, "uid") != NULL));
	assert(filter.uid == json_integer_value(json_object_get(request, "uid")));
	assert((filter.export != NULL) == (json_object_get(request, "path") != NULL));
	if (filter.path[0] != '\0')
		assert(path_below(filter.path,
				  active.config->exports[filter.export - exports].name) != NULL);
}

/* A pin saves these mounts, and they must be the same when its dataset is loaded again. */
static void
check_saved_mounts(const json_t *request)
{
	json_t *saved = json_pack("{s:o}", "mounts", task_json_copy_mounts(request));
	json_t *again = task_json_copy_mounts(saved);

	assert(json_equal(json_object_get(saved, "mounts"), again));
	json_decref(saved);
	json_decref(again);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *request = json_loadb((const char *)data, size, 0, NULL);

	if (request != NULL) {
		read_as(0, request);
		read_as(1000, request);
		read_as_trace(request);
		check_saved_mounts(request);
	}
	json_decref(request);
	return 0;
}
