#include "proxy/tasks/refill.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/errmsg.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/refill_schedule.h"
#include "proxy/tasks/task_command.h"
#include "proxy/tasks/task_json.h"

/* More than one may run, so that a NAS that fails during a refill does not hold up the others. */
#define MAX_RUNNING 4

/* A count visits the whole block cache, so the pause after it is this many times as long. */
#define COUNT_PAUSE_FACTOR 50

/* The state of one slot of the catalog. */
struct refill {
	struct refills *refills;
	unsigned slot;
	struct refill_schedule schedule;
	uint64_t cached;       /* bytes, as last counted */
	bool incomplete;       /* some of its data is missing */
	bool needs_check;      /* see refills_request_check() */
	struct errmsg problem; /* why the last attempt failed; or empty */

	/* These describe the attempt that is running. */
	bool running, cancelled;
	struct selection_job *reading;
	struct task_command *cmd;
	struct credential caller;
	uint32_t owner, warmup_id;
	struct path_list paths;
	size_t offset; /* of the next path to send */
	uint64_t found, measured_bytes, measured_cached;
};

/* While none of this changes, no dataset can have lost data. */
struct cache_signature {
	uint64_t generation, files, memory_bytes, disk_bytes, misses;
};

struct refills {
	struct tasks *tasks;
	struct refill slots[BLOCKS_MAX_DATASETS];

	struct dataset_usage usage; /* belongs to the sweep thread while `counting` */
	struct cache_signature counted;
	bool counting;
	int64_t count_took, count_due_at;
};

static const struct dataset *
dataset_of(const struct refill *refill)
{
	return &refill->refills->tasks->pins.catalog.datasets[refill->slot];
}

static const struct export *
export_of(const struct refill *refill)
{
	return dataset_pins_export(&refill->refills->tasks->pins, &dataset_of(refill)->name);
}

static uint64_t
client_calls(const struct refill *refill)
{
	const struct task_env *env = refill->refills->tasks->env;

	return call_stats_count(env->stats, (size_t)(export_of(refill) - env->active->exports));
}

static bool
is_pinned(const struct refill *refill)
{
	return (catalog_pinned(&refill->refills->tasks->pins.catalog) &
		DATASET_BIT(refill->slot)) != 0;
}

static void
end_attempt(struct refill *refill)
{
	struct tasks *tasks = refill->refills->tasks;

	task_warm_end_refill(tasks, refill->warmup_id);
	path_list_clear(&refill->paths);
	refill->running = false;
	if (refill->cancelled || tasks->stopped || !is_pinned(refill)) {
		refill->incomplete = false; /* until the next count */
		return;
	}
	refill_schedule_attempted(&refill->schedule, client_calls(refill), clock_now());
	if (refill->incomplete && refill->problem.text[0] != '\0') {
		json_t *path = dataset_pins_path(&tasks->pins, &dataset_of(refill)->name);

		log_warning("the pinned dataset %.200s is not wholly cached: %s",
			    json_string_value(path), refill->problem.text);
		json_decref(path);
	}
}

static void
fail_attempt(struct refill *refill, const char *problem)
{
	errmsg_set(&refill->problem, "%s", problem);
	end_attempt(refill);
}

/* Takes the end of a request. Returns false if that has ended the attempt. */
static bool
accept_reply(struct refill *refill, const struct task_command *cmd)
{
	refill->cmd = NULL;
	refill->cancelled |= cmd->task.cancelled || !is_pinned(refill);
	if (refill->cancelled)
		end_attempt(refill);
	else if (cmd->error != NULL)
		fail_attempt(refill, cmd->error);
	return refill->running;
}

static void
send_request(struct refill *refill, const struct command_ops *ops, json_t *request,
	     command_done_fn *done)
{
	json_object_set_new(request, "warmup", json_integer(refill->warmup_id));
	refill->cmd = task_command_submit(refill->refills->tasks, ops, request, &refill->caller,
					  refill->owner, done, refill);
}

/* The paths are optional, because some files of a selection may have been removed. */
static void
send_next_paths(struct refill *refill, const struct command_ops *ops, command_done_fn *done)
{
	json_t *paths = must(json_array());
	const char *path;

	while (json_array_size(paths) < TASK_MAX_PATHS &&
	       (path = path_list_next(&refill->paths, &refill->offset)) != NULL)
		json_array_append_new(paths, task_json_path(export_of(refill), path, false));
	send_request(refill, ops,
		     must(json_pack("{s:o, s:O*, s:b}", "paths", paths, "mounts",
				    dataset_of(refill)->mounts, "last",
				    refill->offset == refill->paths.size)),
		     done);
}

static void
on_loaded(void *context, const struct task_command *cmd)
{
	struct refill *refill = context;

	if (!accept_reply(refill, cmd))
		return;
	if (cmd->task.skipped.no_room) {
		fail_attempt(refill, "the cache ran out of room");
		return;
	}
	if (cmd->task.skipped.changing > 0)
		errmsg_set(&refill->problem, "some of its files keep changing");
	if (cmd->task.skipped.unreadable.count > dataset_of(refill)->unreadable)
		errmsg_set(&refill->problem, "uid %" PRIu32 " cannot read all of it: %s",
			   refill->caller.uid, cmd->task.skipped.unreadable.error);
	if (refill->offset < refill->paths.size) {
		send_next_paths(refill, &load_command, on_loaded);
		return;
	}
	refill->incomplete = refill->problem.text[0] != '\0';
	end_attempt(refill);
}

static void
on_registered(void *context, const struct task_command *cmd)
{
	struct refill *refill = context;
	const char *setting = json_string_value(
		json_object_get(json_object_get(cmd->result, "misfit"), "setting"));

	if (!accept_reply(refill, cmd))
		return;
	if (setting != NULL) {
		errmsg_set(&refill->problem, "it does not fit in %s", setting);
		end_attempt(refill);
		return;
	}
	if (dataset_of(refill)->size.bytes > refill->measured_bytes) /* see catalog_register() */
		errmsg_set(&refill->problem, "uid %" PRIu32 " cannot read all of it",
			   refill->caller.uid);
	refill->offset = 0;
	send_next_paths(refill, &load_command, on_loaded);
}

static void
on_measured(void *context, const struct task_command *cmd)
{
	struct refill *refill = context;
	const struct task *task = &cmd->task;
	const char *error;

	if (!accept_reply(refill, cmd))
		return;
	for (size_t i = 0; i < task->target_count; i++)
		refill->found += task->targets[i].state == TARGET_FOUND;
	refill->measured_bytes += task->size.bytes;
	refill->measured_cached += task->cached;
	if (refill->measured_cached < refill->measured_bytes && !refill->incomplete) {
		refill->incomplete = true;
		refill->cached = refill->measured_cached;
	}
	if (refill->offset < refill->paths.size) {
		send_next_paths(refill, &measure_command, on_measured);
	} else if (refill->found == 0) {
		error = task->targets[0].state == TARGET_UNCACHED
				? "the conf file has \"cache = no\" for it"
				: task->targets[0].error;
		fail_attempt(refill, error != NULL ? error : "it is no longer on the NAS");
	} else if (refill->incomplete) {
		send_request(refill, &enrol_command, must(json_object()), on_registered);
	} else {
		end_attempt(refill);
	}
}

static void
on_paths_read(void *context, struct path_list paths)
{
	struct refill *refill = context;
	struct tasks *tasks = refill->refills->tasks;

	refill->reading = NULL;
	refill->paths = paths;
	refill->cancelled |= tasks->stopped || !is_pinned(refill);
	if (refill->cancelled) {
		end_attempt(refill);
	} else if (paths.size == 0) {
		fail_attempt(refill, "the list of its paths has not been kept");
	} else {
		refill->warmup_id = task_warm_begin_refill(tasks, &dataset_of(refill)->name,
							   refill->owner, refill->caller.uid);
		send_next_paths(refill, &measure_command, on_measured);
	}
}

/* The pins take turns, as their users may not all be able to read everything. */
static void
begin_attempt(struct refill *refill)
{
	struct dataset_pins *pins = &refill->refills->tasks->pins;
	const struct dataset_name *name = &dataset_of(refill)->name;
	const struct dataset_pin *pin =
		catalog_pin_in_turn(&pins->catalog, refill->slot, refill->schedule.attempts);
	struct path_list paths = { 0 };

	*refill = (struct refill){ .refills = refill->refills,
				   .slot = refill->slot,
				   .schedule = refill->schedule,
				   .cached = refill->cached,
				   .incomplete = refill->incomplete,
				   .running = true,
				   .owner = pin->terms.owner };
	catalog_pin_credential(pin, &refill->caller);
	if (name->selection != 0) {
		refill->reading =
			selection_file_read(pins->workqueue, pins->env->active->config->state_dir,
					    refill->slot, name->selection, on_paths_read, refill);
		return;
	}
	path_list_add(&paths, name->path);
	on_paths_read(refill, paths);
}

static void
start_due(struct refills *refills, int64_t now)
{
	uint64_t idle = catalog_pinned(&refills->tasks->pins.catalog) &
			~dataset_pins_loading(&refills->tasks->pins);
	unsigned running = 0;

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		running += refills->slots[slot].running;
	for (; idle != 0 && running < MAX_RUNNING; idle &= idle - 1) {
		struct refill *refill = &refills->slots[__builtin_ctzll(idle)];

		if (refill->running)
			continue;
		if (!refill->incomplete)
			refill_schedule_complete(&refill->schedule, now);
		if ((refill->incomplete || refill->needs_check) &&
		    export_of(refill)->links.up_since != 0 &&
		    refill_schedule_is_due(&refill->schedule, client_calls(refill), now)) {
			begin_attempt(refill);
			running++;
		}
	}
}

static void
count_usage(void *argument)
{
	struct refills *refills = argument;
	int64_t began_at = clock_now();

	blocks_count_datasets(refills->tasks->env->blocks, &refills->usage);
	refills->count_took = clock_now() - began_at;
}

/* A count says nothing about a dataset that was being loaded or pinned meanwhile. */
static void
on_counted(void *argument)
{
	struct refills *refills = argument;
	const struct dataset_pins *pins = &refills->tasks->pins;
	uint64_t pinned = catalog_pinned(&pins->catalog), loading = dataset_pins_loading(pins);

	refills->counting = false;
	refills->count_due_at = clock_now() + COUNT_PAUSE_FACTOR * refills->count_took;
	if (refills->counted.generation != pins->generation || refills->tasks->stopped)
		return;
	for (; pinned != 0; pinned &= pinned - 1) {
		struct refill *refill = &refills->slots[__builtin_ctzll(pinned)];

		refill->cached = refills->usage.datasets[refill->slot].bytes;
		if (refill->running || (loading & DATASET_BIT(refill->slot)) != 0)
			continue;
		refill->incomplete = refill->cached < dataset_of(refill)->size.bytes;
		if (!refill->incomplete)
			refill->problem.text[0] = '\0';
	}
	start_due(refills, clock_now());
}

static void
count_if_changed(struct refills *refills)
{
	struct tasks *tasks = refills->tasks;
	struct blocks_stats stats = blocks_stats(tasks->env->blocks);
	struct cache_signature signature = { tasks->pins.generation, stats.files,
					     stats.memory_bytes, stats.disk_bytes, stats.misses };

	if (memcmp(&signature, &refills->counted, sizeof(signature)) == 0)
		return;
	refills->counted = signature;
	refills->counting = true;
	workqueue_add(tasks->sweep_queue, count_usage, on_counted, refills);
}

void
refills_tick(struct refills *refills, int64_t now)
{
	struct tasks *tasks = refills->tasks;

	refills_stop_unpinned(refills, UINT64_MAX);
	if (tasks->pins.catalog.pin_count == 0 || tasks->stopped ||
	    !blocks_loaded(tasks->env->blocks))
		return;
	if (!refills->counting && now >= refills->count_due_at)
		count_if_changed(refills);
	if (!refills->counting)
		start_due(refills, now);
}

void
refills_request_check(struct refills *refills, uint64_t datasets)
{
	for (datasets &= catalog_pinned(&refills->tasks->pins.catalog); datasets != 0;
	     datasets &= datasets - 1) {
		struct refill *refill = &refills->slots[__builtin_ctzll(datasets)];

		refill->needs_check = true;
		refill->schedule.idle_attempts = 0;
	}
}

void
refills_retry(struct refills *refills)
{
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		refills->slots[slot].schedule = (struct refill_schedule){ 0 };
}

void
refills_forget(struct refills *refills, uint64_t datasets)
{
	for (; datasets != 0; datasets &= datasets - 1) {
		struct refill *refill = &refills->slots[__builtin_ctzll(datasets)];

		if (!refill->running)
			*refill = (struct refill){ .refills = refills, .slot = refill->slot };
		else if (refill->cmd != NULL)
			refill->cmd->task.cancelled = true;
		refill->cancelled = true;
	}
}

bool
refills_stop_unpinned(struct refills *refills, uint64_t datasets)
{
	uint64_t unpinned = datasets & ~catalog_pinned(&refills->tasks->pins.catalog);
	bool ended = true;

	refills_forget(refills, unpinned);
	for (; unpinned != 0; unpinned &= unpinned - 1)
		ended &= !refills->slots[__builtin_ctzll(unpinned)].running;
	return ended;
}

static bool
is_incomplete(const struct refill *refill)
{
	return refill->incomplete && !(refill->running && refill->cancelled) && is_pinned(refill);
}

static const char *
problem_of(const struct refill *refill)
{
	return is_incomplete(refill) && !refill->running && refill->problem.text[0] != '\0'
		       ? refill->problem.text
		       : NULL;
}

void
refills_describe(const struct refills *refills, unsigned slot, json_t *dataset)
{
	const struct refill *refill = &refills->slots[slot];

	json_object_update_new(dataset,
			       must(json_pack("{s:b, s:s?}", "reloading",
					      is_incomplete(refill) && problem_of(refill) == NULL,
					      "problem", problem_of(refill))));
}

void
refills_add_warnings(const struct refills *refills, json_t *warnings, bool with_paths)
{
	for (const struct refill *refill = refills->slots;
	     refill < refills->slots + BLOCKS_MAX_DATASETS; refill++) {
		const struct dataset *dataset = dataset_of(refill);
		const char *problem = problem_of(refill);
		struct errmsg state;
		json_t *path;

		if (!is_incomplete(refill))
			continue;
		path = dataset_pins_path(&refills->tasks->pins, &dataset->name);
		if (problem != NULL)
			errmsg_set(&state, "%s; fix that and warm it again, or unpin it", problem);
		else
			errmsg_set(&state, "%s loaded again; see nfsplus datasets",
				   refill->running ? "it is being" : "it waits to be");
		json_array_append_new(
			warnings,
			json_sprintf("%s%s is %d%% cached: %s",
				     with_paths ? "the pinned dataset " : "a pinned dataset",
				     with_paths ? json_string_value(path) : "",
				     (int)MIN(100.0 * (double)refill->cached /
						      (double)MAX(dataset->size.bytes, 1),
					      99),
				     state.text));
		json_decref(path);
	}
}

struct refills *
refills_new(struct tasks *tasks)
{
	struct refills *refills = NEW(struct refills);

	refills->tasks = tasks;
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		refills->slots[slot] = (struct refill){ .refills = refills, .slot = slot };
	return refills;
}

void
refills_free(struct refills *refills)
{
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if (refills->slots[slot].reading != NULL)
			selection_file_cancel(refills->slots[slot].reading);
	free(refills);
}
