/*
 * The commands that make up a warm-up of data. The client drives it, because a long list of paths
 * takes many requests. Main thread only.
 *
 *   {"command": "measure", "paths": [...], "warmup": 0, "selective": false, "to_pin": true}
 *   {"command": "enrol", "warmup": 7, "pin": {"tag": "job-1", "seconds": 3600}}
 *   {"command": "load", "paths": [...], "warmup": 7, "last": true}
 *
 * The result of the first "measure" has the "warmup" id for all later requests. "enrol" checks that
 * the data fits, and registers it in the catalog. A "measure" without "warmup" only measures.
 * So does a warm-up whose first "measure" has "only". It ends with the one that has "last".
 */
#include "proxy/tasks/task_command.h"

#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/random.h"
#include "proxy/tasks/task_json.h"

#define MAX_WARMUPS 32
#define RESERVED_FOR_ROOT 16
#define MAX_WARMUPS_PER_USER 4

/* A client sends its next request at once, so one that is silent for this long has gone. */
#define IDLE_TIMEOUT (30 * SECOND)

#define MAX_PIN_SECONDS (INT64_C(1) << 40)

static void
log_outcome(const struct tasks *tasks, const struct warmup *warmup, const char *outcome)
{
	json_t *path = dataset_pins_path(&tasks->pins, &warmup->datasets[0].name);
	struct cache_usage size = warmup->size;

	log_info("%s of %.200s%s for uid %" PRIu32 " %s: %" PRIu64 " of %" PRIu64
		 " byte%s in %.1f s; %" PRIu64 " file%s unreadable, %" PRIu64 " changing",
		 warmup->is_refill ? "refill" : "warm-up", json_string_value(path),
		 warmup->dataset_count > 1 ? " and more" : "", warmup->user, outcome,
		 warmup->loaded_bytes, size.bytes, plural(size.bytes),
		 clock_seconds(clock_now() - warmup->started_at), warmup->unreadable,
		 plural(warmup->unreadable), warmup->changing);
	json_decref(path);
}

static void
end_warmup(struct tasks *tasks, struct warmup *warmup, const char *outcome)
{
	if (warmup->dataset_count > 0)
		log_outcome(tasks, warmup, outcome);
	LIST_REMOVE(warmup, entry);
	warmup_free(warmup);
	dataset_pins_apply(&tasks->pins);
}

void
task_warm_expire(struct tasks *tasks, int64_t now)
{
	for (struct warmup *warmup = LIST_FIRST(&tasks->pins.warmups), *next; warmup != NULL;
	     warmup = next) {
		next = LIST_NEXT(warmup, entry);
		if (!warmup->busy && now - warmup->idle_since >= IDLE_TIMEOUT)
			end_warmup(tasks, warmup, "was interrupted");
	}
}

static void
finish_warmup(struct task_command *cmd, const char *outcome)
{
	end_warmup(cmd->tasks, cmd->warmup, outcome);
	cmd->warmup = NULL;
}

/* Lets the warm-up wait for its next request, or ends it if this one was cancelled or refused. */
static void
detach_warmup(struct task_command *cmd)
{
	if (cmd->tasks->registering == cmd)
		cmd->tasks->registering = NULL;
	if (cmd->warmup == NULL)
		return;
	cmd->warmup->busy = false;
	cmd->warmup->idle_since = clock_now();
	if (cmd->task.cancelled)
		finish_warmup(cmd, "was interrupted");
	else if (cmd->error != NULL || cmd->task.refused)
		finish_warmup(cmd, "was refused");
	else if (cmd->warmup->measures_only && cmd->last)
		finish_warmup(cmd, "is measured");
}

/*
 * Gives `cmd` exclusive use of the warm-up that the request names, which must be `registered` or
 * not as stated. Returns an error message or NULL.
 */
static const char *
attach_warmup(struct task_command *cmd, const json_t *request, bool registered)
{
	json_int_t id = json_integer_value(json_object_get(request, "warmup"));
	struct warmup *warmup;

	LIST_FOREACH(warmup, &cmd->tasks->pins.warmups, entry) {
		if (warmup->id == id && warmup->is_refill == (cmd->done != NULL) &&
		    warmup->peer_uid == cmd->peer_uid && !warmup->busy &&
		    warmup->user == cmd->task.caller.uid &&
		    (warmup->dataset_mask != 0) == registered) {
			warmup->busy = true;
			cmd->warmup = warmup;
			return NULL;
		}
	}
	return "the warm-up was paused for too long, or nfsplusd has restarted; run it again to go "
	       "on";
}

static struct warmup *
new_warmup(struct tasks *tasks, uint32_t peer_uid, uint32_t user)
{
	struct warmup *warmup = NEW(struct warmup);

	warmup->id = (uint32_t)random_u64() | 1;
	warmup->peer_uid = peer_uid;
	warmup->user = user;
	warmup->started_at = warmup->idle_since = clock_now();
	LIST_INSERT_HEAD(&tasks->pins.warmups, warmup, entry);
	return warmup;
}

uint32_t
task_warm_begin_refill(struct tasks *tasks, const struct dataset_name *name, uint32_t peer_uid,
		       uint32_t user)
{
	struct warmup *warmup = new_warmup(tasks, peer_uid, user);

	warmup->is_refill = warmup->selective = true;
	warmup->datasets[0].name = *name;
	warmup->datasets[0].name.path = must(strdup(name->path));
	warmup->dataset_count = 1;
	return warmup->id;
}

void
task_warm_end_refill(struct tasks *tasks, uint32_t id)
{
	struct warmup *warmup;

	LIST_FOREACH(warmup, &tasks->pins.warmups, entry) {
		if (warmup->is_refill && warmup->id == id) {
			end_warmup(tasks, warmup, "has ended");
			return;
		}
	}
}

static const char *
begin_warmup(struct task_command *cmd, const json_t *request)
{
	struct warmup *warmup;
	unsigned all = 0, own = 0;

	LIST_FOREACH(warmup, &cmd->tasks->pins.warmups, entry) {
		all += !warmup->is_refill;
		own += !warmup->is_refill && warmup->peer_uid == cmd->peer_uid;
	}
	if (cmd->peer_uid == 0
		    ? all >= MAX_WARMUPS
		    : all >= MAX_WARMUPS - RESERVED_FOR_ROOT || own >= MAX_WARMUPS_PER_USER)
		return "too many warm-ups are running; try again once one has ended";
	cmd->warmup = warmup = new_warmup(cmd->tasks, cmd->peer_uid, cmd->task.caller.uid);
	warmup->busy = true;
	warmup->keeps_paths = json_is_true(json_object_get(request, "to_pin"));
	warmup->mounts = task_json_copy_mounts(request);
	warmup->selective = json_is_true(json_object_get(request, "selective"));
	warmup->measures_only = json_is_true(json_object_get(request, "only"));
	return NULL;
}

/* Has the task skip what the warm-up has reached already, unless that was for another dataset. */
static void
join_warmup(struct task_command *cmd, const json_t *request)
{
	struct task *task = &cmd->task;

	cmd->last = json_is_true(json_object_get(request, "last"));
	task->visited = &cmd->warmup->visited;
	if (!cmd->warmup->selective && task->target_count > 1)
		for (unsigned i = 0; i < task->target_count; i++)
			task->targets[i].scope = i + 1;
}

static const char *
parse_measure(struct task_command *cmd, const json_t *request)
{
	const json_t *id = json_object_get(request, "warmup");
	const char *error;

	cmd->task.demand = NEW(struct space_demand);
	if (id == NULL)
		return NULL;
	error = json_integer_value(id) != 0 ? attach_warmup(cmd, request, false)
					    : begin_warmup(cmd, request);
	if (error == NULL)
		join_warmup(cmd, request);
	return error;
}

/* Only a refill gets this far with a path that has failed. */
static void
record_target(struct task_command *cmd, const struct task_target *target)
{
	uint32_t export_id = target_export(target)->id;

	if (target->state == TARGET_FOUND &&
	    !warmup_add(cmd->warmup, export_id, target->path, target->size))
		cmd->error = "the paths lie in more than 8 exports; warm them apart";
	else if (target->state == TARGET_FOUND)
		warmup_find(cmd->warmup, export_id, target->path)->unreadable += target->unreadable;
	else if (target->state == TARGET_FAILED && cmd->warmup->is_refill)
		cmd->warmup->datasets[0].unreadable++;
}

/* A check may be the first to see that another host has changed the files of a pinned dataset. */
static void
check_pinned_if_incomplete(const struct task_command *cmd)
{
	for (const struct task_target *target = cmd->task.targets;
	     target < cmd->task.targets + cmd->task.target_count; target++)
		if (target->cached < target->size.bytes)
			refills_request_check(cmd->tasks->refills,
					      catalog_above(&cmd->tasks->pins.catalog,
							    target_export(target)->id,
							    target->path));
}

static enum step_result
record_sizes(struct task_command *cmd)
{
	const struct task *task = &cmd->task;
	struct warmup *warmup = cmd->warmup;

	if (task->refused)
		return STEP_END;
	task_command_set_result(cmd, "found", json_integer((json_int_t)task->progress.found));
	task_command_set_result(cmd, "total_bytes", json_integer((json_int_t)task->size.bytes));
	task_command_set_result(cmd, "cached_bytes",
				json_integer((json_int_t)MIN(task->cached, task->size.bytes)));
	if (warmup == NULL || warmup->measures_only)
		check_pinned_if_incomplete(cmd);
	if (warmup == NULL)
		return STEP_DONE;
	for (size_t i = 0; i < task->target_count && !warmup->measures_only; i++)
		record_target(cmd, &task->targets[i]);
	usage_add(&warmup->size, task->size);
	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++) {
		usage_add(&warmup->demand.unpinned[i], task->demand->unpinned[i]);
		usage_add(&warmup->demand.missing[i], task->demand->missing[i]);
	}
	task_command_set_result(cmd, "warmup", json_integer(warmup->id));
	return STEP_DONE;
}

const struct command_ops measure_command = {
	.name = "measure",
	.needs_nas = true,
	.kind = TASK_MEASURE,
	.parse = parse_measure,
	.steps = { step_wait_disks_loaded, step_run_task, record_sizes },
	.cleanup = detach_warmup,
};

static const char *
parse_enrol(struct task_command *cmd, const json_t *request)
{
	const json_t *pin = json_object_get(request, "pin");
	const char *tag = json_string_value(json_object_get(pin, "tag"));
	json_int_t seconds = json_integer_value(json_object_get(pin, "seconds"));
	struct pin_terms *terms = &cmd->terms;

	if (tag != NULL && !pin_tag_is_valid(tag))
		return "a tag is " PIN_TAG_RULE;
	if (seconds < 0 || seconds > MAX_PIN_SECONDS)
		return "the pin's duration is out of range";
	terms->owner = cmd->peer_uid;
	terms->user = cmd->task.caller.uid;
	terms->pinned = pin != NULL;
	terms->expires_at = seconds > 0 ? time(NULL) + 1 + seconds : 0; /* rounded up */
	snprintf(terms->tag, sizeof(terms->tag), "%s", tag != NULL ? tag : "");
	return attach_warmup(cmd, request, false);
}

static enum step_result
wait_to_register(struct task_command *cmd)
{
	if (cmd->warmup->dataset_count == 0) {
		finish_warmup(cmd, "found nothing");
		return STEP_END;
	}
	if (cmd->tasks->registering != NULL)
		return STEP_AGAIN;
	cmd->tasks->registering = cmd;
	return STEP_DONE;
}

static void
unmark_outdated(void *argument)
{
	const struct task_command *cmd = argument;

	blocks_unmark_outdated(cmd->tasks->env->blocks, cmd->renewed, cmd->warmup->started_at);
}

/*
 * Unmarks the files that have left a dataset since it was last warmed, so that they do not count
 * against its space.
 */
static enum step_result
release_outdated(struct task_command *cmd)
{
	const struct catalog *catalog = &cmd->tasks->pins.catalog;

	for (size_t i = 0; i < cmd->warmup->dataset_count; i++)
		cmd->renewed |= catalog_find(catalog, &cmd->warmup->datasets[i].name);
	cmd->renewed &= ~dataset_pins_loading(&cmd->tasks->pins);
	if (cmd->peer_uid != 0)
		cmd->renewed &= ~catalog_pinned_by_others(catalog, cmd->peer_uid);
	return cmd->renewed != 0 ? task_command_sweep(cmd, unmark_outdated) : STEP_DONE;
}

/* The space that other warm-ups of pinned datasets still need counts as taken. */
static enum step_result
check_capacity(struct task_command *cmd)
{
	const struct tasks *tasks = cmd->tasks;
	const struct catalog *catalog = &tasks->pins.catalog;
	struct cache_usage own[BLOCKS_MAX_ACCOUNTS] = { 0 };
	uint64_t counted = warmup_space_needed(cmd->warmup, catalog, cmd->usage, 0, own) |
			   ~catalog_pinned(catalog);
	const struct warmup *other;
	struct capacity_error too_large;

	LIST_FOREACH(other, &tasks->pins.warmups, entry)
		if (other->dataset_mask != 0)
			counted |= warmup_space_needed(other, catalog, cmd->usage, counted,
						       cmd->usage->pinned);
	if (blocks_check_capacity(tasks->env->blocks, own, cmd->usage, &too_large))
		return STEP_DONE;
	/* clang-format off */
	task_command_set_result(cmd, "misfit", json_pack("{s:I, s:I, s:I, s:s, s:s*}",
						"needed_bytes", (json_int_t)(too_large.needed & INT64_MAX),
						"limit_bytes", (json_int_t)too_large.limit,
						"pinned_bytes", (json_int_t)too_large.pinned,
						"setting", too_large.setting,
						"rule", too_large.rule));
	/* clang-format on */
	finish_warmup(cmd, "was refused as too large");
	return STEP_END;
}

static enum step_result
register_datasets(struct task_command *cmd)
{
	struct tasks *tasks = cmd->tasks;
	struct warmup *warmup = cmd->warmup;

	if (cmd->task.cancelled)
		return STEP_END;
	for (size_t i = 0; i < warmup->dataset_count; i++) {
		warmup->datasets[i].caller = &cmd->task.caller;
		warmup->datasets[i].mounts = warmup->mounts;
	}
	cmd->error = catalog_register(&tasks->pins.catalog, warmup->datasets, warmup->dataset_count,
				      &cmd->terms, dataset_pins_loading(&tasks->pins), time(NULL));
	if (cmd->error != NULL)
		return STEP_END;
	for (size_t i = 0; i < warmup->dataset_count; i++) {
		warmup->dataset_mask |= DATASET_BIT(warmup->datasets[i].slot);
		if (cmd->terms.pinned)
			dataset_pins_keep_list(&tasks->pins, &warmup->datasets[i]);
	}
	if (!warmup->is_refill)
		refills_forget(tasks->refills, warmup->dataset_mask);
	visited_clear(&warmup->visited);
	warmup->failed_writes = blocks_failed_writes(tasks->env->blocks);
	cmd->save_id = dataset_pins_save(&tasks->pins);
	task_command_set_result(cmd, "enrolled", json_true());
	return STEP_DONE;
}

/*
 * Old marks are removed when a slot is reused and not when it is freed, so that a crash in between
 * cannot leave any behind.
 */
static void
sweep_for_space(void *argument)
{
	const struct task_command *cmd = argument;
	const struct warmup *warmup = cmd->warmup;
	struct blocks *blocks = cmd->tasks->env->blocks;
	uint64_t reused = 0;

	for (size_t i = 0; i < warmup->dataset_count; i++)
		if (warmup->datasets[i].is_new)
			reused |= DATASET_BIT(warmup->datasets[i].slot);
	if (reused != 0)
		blocks_unmark(blocks, reused);
	blocks_make_quota_room(blocks, warmup->demand.missing);
}

static enum step_result
free_space(struct task_command *cmd)
{
	return task_command_sweep(cmd, sweep_for_space);
}

const struct command_ops enrol_command = {
	.name = "enrol",
	.parse = parse_enrol,
	.steps = { wait_to_register, release_outdated, step_collect_usage, check_capacity,
		   register_datasets, free_space, step_wait_saved },
	.cleanup = detach_warmup,
};

static const char *
parse_load(struct task_command *cmd, const json_t *request)
{
	const char *error = attach_warmup(cmd, request, true);

	if (error == NULL)
		join_warmup(cmd, request);
	for (size_t i = 0; error == NULL && i < cmd->task.target_count; i++) {
		struct task_target *target = &cmd->task.targets[i];
		const struct dataset_spec *dataset;

		if (target->state != TARGET_PENDING)
			continue;
		dataset = warmup_find(cmd->warmup, target_export(target)->id, target->path);
		if (dataset != NULL)
			target->datasets = DATASET_BIT(dataset->slot);
		else
			target->state = TARGET_GONE; /* it did not exist when it was measured */
	}
	return error;
}

/* The steps after this one run only when the warm-up is over. */
static enum step_result
record_load(struct task_command *cmd)
{
	const struct task *task = &cmd->task;

	cmd->warmup->loaded_bytes += task->progress.bytes;
	cmd->warmup->unreadable += task->skipped.unreadable.count;
	cmd->warmup->changing += task->skipped.changing;
	return !task->cancelled && (cmd->last || task->skipped.no_room) ? STEP_DONE : STEP_END;
}

static enum step_result
end_loading(struct task_command *cmd)
{
	struct task_skipped *skipped = &cmd->task.skipped;

	if (blocks_failed_writes(cmd->tasks->env->blocks) != cmd->warmup->failed_writes)
		skipped->no_room = true;
	if (skipped->no_room && fd_shortage_since(cmd->warmup->started_at)) {
		cmd->error = FD_SHORTAGE_MESSAGE;
		return STEP_END;
	}
	finish_warmup(cmd, skipped->no_room ? "ran out of room" : "is done");
	return STEP_DONE;
}

const struct command_ops load_command = {
	.name = "load",
	.needs_nas = true,
	.kind = TASK_LOAD,
	.parse = parse_load,
	.steps = { step_run_task, step_record_links, record_load, step_wait_barrier, end_loading },
	.cleanup = detach_warmup,
};
