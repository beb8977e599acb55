#include "proxy/tasks/task_run.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/front/mount_resolve.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/shared_meta/shared_meta.h"
#include "proxy/tasks/crawl.h"

#define MAX_WALKS 8
#define POLL_INTERVAL (100 * MILLISECOND)

/* A prefetch polls for new credit, because nothing signals that the readers have caught up. */
#define PREFETCH_POLL_INTERVAL (10 * MILLISECOND)

/*
 * A task in progress. Only its timers start calls, so a reply never recurses, and nothing starts
 * while the worker stops.
 */
struct task_run {
	LIST_ENTRY(task_run) entry;
	struct front *front;
	struct task *task;
	struct event *wake, *tick;
	int64_t started_at; /* in meta_now() time */

	size_t next_target;
	unsigned walks;
	bool begun;                 /* the targets have been found, and work on them has begun */
	struct crawl *locate;       /* finds the targets that a path walk does not */
	struct crawl *count, *load; /* the two passes of a warm-up; either may be empty */
};

static void
wake_soon(struct task_run *run)
{
	if (!evtimer_pending(run->wake, NULL))
		evtimer_add(run->wake, &(struct timeval){ 0 });
}

static bool
is_crawl(const struct task *task)
{
	return task->kind != TASK_LOCATE && task->kind != TASK_REFRESH && task->kind != TASK_DROP;
}

static bool
is_warmup(const struct task *task)
{
	return task->kind == TASK_WARM || task->kind == TASK_LOAD;
}

/*
 * This must come before metacache_drop(), because only the metadata cache knows where a directory
 * is in the tree.
 */
static void
mark_dropped(struct task_target *target, const nfs_fh3 *dir)
{
	target->dropped = true;
	target->digest = blocks_locate(target->task->env->blocks, target_export(target), dir,
				       dir != NULL ? target->real_path : target->path);
}

/* A drop does this last, because it finds the links in a tree from the cached listings. */
static void
drop_target(struct task_target *target)
{
	nfs_fh3 handle = handle_view(&target->handle);

	if (target->added)
		return;
	if (target->state == TARGET_GONE) {
		mark_dropped(target, NULL);
	} else if (target->real_path != NULL) {
		mark_dropped(target, &handle);
		metacache_drop(target_cache(target), &handle, meta_now());
	}
}

static void
process_target(struct task_run *run, struct task_target *target)
{
	nfs_fh3 handle = handle_view(&target->handle);

	switch (run->task->kind) {
	case TASK_LOCATE:
		break;
	case TASK_REFRESH:
		shared_meta_refresh(run->front->exports[target->export].stages, &handle,
				    target->parent_key, target->real_path);
		metacache_refresh(target_cache(target), &handle, meta_now());
		break;
	case TASK_DROP:
		if (target->added)
			crawl_add_tree(run->count, target);
		break;
	case TASK_WARM:
		crawl_add_tree(run->count, target);
		crawl_add_tree(run->load, target);
		break;
	case TASK_MEASURE:
		crawl_add_tree(run->count, target);
		break;
	case TASK_LOAD:
	case TASK_PREFETCH:
		crawl_add_tree(run->load, target);
		break;
	}
}

/* Handles the end of a target's lookup. `result` is NULL if the export has no link. */
static void
on_walked(void *context, const struct path_walk_result *result)
{
	struct task_target *target = context;
	struct task_run *run = target->task->run;

	if (result == NULL) {
		target->state = TARGET_FAILED;
		target->error = "its export has no link up; see nfsplus-status";
	} else if (result->status == MNT3ERR_NOENT || result->status == MNT3ERR_NOTDIR) {
		target->state = TARGET_GONE;
	} else if (result->leaves_export ||
		   (result->status == MNT3_OK && target->task->kind == TASK_LOCATE &&
		    strcmp(result->path, target->path) != 0)) {
		/* This follows a link into a mount, and finds out who owns the links. */
		crawl_locate(run->locate, target);
	} else if (result->status != MNT3_OK) {
		target->state = TARGET_FAILED;
		target->error = result->errmsg;
		target->symlink_error =
			result->status == MNT3ERR_INVAL ? SYMLINK_LOOPS : SYMLINK_OK;
	} else {
		target->state = TARGET_FOUND;
		target->real_path = must(strndup(result->path, PATH_MAX - 1));
		target->handle = result->handle;
		target->type = result->type;
	}
	run->walks--;
	wake_soon(run);
}

/* The walk of a refresh or a drop may find a name that the kernel has cached differently. */
static void
on_ancestor(void *context, const struct handle *dir)
{
	struct task_target *target = context;
	struct task *task = target->task;
	nfs_fh3 handle = handle_view(dir);

	target->parent_key = handle_hash(&handle);
	if (is_warmup(task))
		crawl_add_ancestor(task->run->load, target, dir);
	else if (task->kind == TASK_REFRESH || task->kind == TASK_DROP)
		kernel_cache_invalidate_later(target_export(target)->kernel, &handle);
}

static const char *
mount_path(const struct task_target *target, char buffer[CONFIG_MAX_PATH + 1])
{
	snprintf(buffer, CONFIG_MAX_PATH + 1, "%.*s", (int)target->mount_size, target->path);
	return buffer;
}

/* Returns false if neither the target's mount path nor any of its ancestors has been mounted. */
static bool
find_mounted(const struct task_target *target, struct mounted_path *mounted)
{
	char buffer[CONFIG_MAX_PATH + 1];

	return mounted_paths_find(target_export(target)->mounts, mount_path(target, buffer),
				  mounted);
}

static void find_target(struct task_run *run, struct task_target *target);

/*
 * If the mount's handle is stale, a nested export's identity may have changed. mountd is then asked
 * for the new handle, once.
 */
static void
on_walked_from_mount(void *context, const struct path_walk_result *result)
{
	struct task_target *target = context;
	struct task_run *run = target->task->run;
	struct mounted_path mounted;

	if (result == NULL || !result->stale || target->remounted ||
	    !find_mounted(target, &mounted)) {
		on_walked(target, result);
		return;
	}
	target->remounted = true;
	mounted_paths_remove(target_export(target)->mounts, mounted.path);
	find_target(run, target);
}

/* The walk starts at mountd's handle for the mount, because a LOOKUP may lead to other files. */
static void
walk_to(struct task_target *target)
{
	struct task *task = target->task;
	struct front *front = task->run->front;
	struct path_walk_options options = { .bypass_cache = !is_crawl(task),
					     .allow_above_exports = !is_crawl(task),
					     .visit_dir = on_ancestor };
	struct mounted_path mounted;

	if (find_mounted(target, &mounted) && !mounted.by_lookup)
		options.mounted = &mounted;
	path_walk_start(front, &front->exports[target->export], target->path, &task->caller,
			options, options.mounted != NULL ? on_walked_from_mount : on_walked,
			target);
}

static void
on_resolved(void *target, const struct path_walk_result *result)
{
	if (result != NULL && result->status == MNT3_OK)
		walk_to(target);
	else
		on_walked(target, result);
}

static bool
is_wanted(void *context)
{
	const struct task_target *target = context;

	return !target->task->cancelled;
}

/*
 * A path that was given as localhost:/PATH may be in a nested export that is not mounted, so mountd
 * is asked first.
 */
static void
find_target(struct task_run *run, struct task_target *target)
{
	struct mount_resolve_options options = { .nested_only = true, .is_wanted = is_wanted };
	char buffer[CONFIG_MAX_PATH + 1];
	struct mounted_path mounted;

	if (target->mount_size == 0 ||
	    (find_mounted(target, &mounted) && strlen(mounted.path) == target->mount_size))
		walk_to(target);
	else
		mount_resolve_start(run->front, &run->front->exports[target->export],
				    mount_path(target, buffer), &run->task->caller, options,
				    on_resolved, target);
}

static void
start_walks(struct task_run *run)
{
	struct task *task = run->task;

	for (unsigned available = MAX_WALKS - run->walks;
	     available > 0 && run->next_target < task->target_count;) {
		struct task_target *target = &task->targets[run->next_target++];

		if (target->state == TARGET_PENDING && task->kind != TASK_LOCATE &&
		    target_cache(target) == NULL)
			target->state = TARGET_UNCACHED;
		if (target->state != TARGET_PENDING)
			continue;
		available--;
		run->walks++;
		find_target(run, target);
	}
}

/* Sets what the conf file's rules say about the target: whether it is cached, and has a ttl. */
static void
apply_rules(struct task_target *target)
{
	const struct config *config = target->task->env->active->config;
	char buffer[2 * PATH_MAX];
	const char *path = target_conf_path(target, target->real_path, buffer);
	struct config_caching caching = config_caching_at(config, target->export, path);

	target->no_ttl = caching.ttl == 0;
	for (size_t i = 0; i < config->rule_count; i++)
		if (config->rules[i].export == target->export && config->rules[i].ttl > 0 &&
		    path_below(config->rules[i].path, path) != NULL)
			target->no_ttl = false;
	if (!caching.cache)
		target->state = TARGET_UNCACHED;
}

/* A load is never refused, because its paths were good when they were measured. */
static bool
refuses_task(const struct task_target *target)
{
	if (target->optional || target->task->kind == TASK_LOAD)
		return false;
	return is_crawl(target->task) ? target->state != TARGET_FOUND
				      : target->state == TARGET_FAILED;
}

/* Begins to work on the targets, and returns true, unless the task ends with finding them. */
static bool
begin_work(struct task_run *run)
{
	struct task *task = run->task;
	struct task_target *target, *end = task->targets + task->target_count;

	for (target = task->targets; target < end; target++) {
		if (target->real_path != NULL)
			apply_rules(target);
		task->refused |= refuses_task(target);
	}
	if (task->refused || task->check_only)
		return false;
	/* An uncached directory may contain a cached one, which a refresh or a drop must reach. */
	for (target = task->targets; target < end; target++)
		if (is_crawl(task) ? target->state == TARGET_FOUND : target->real_path != NULL)
			process_target(run, target);
	run->begun = true;
	return true;
}

/* Returns true once the task is complete. */
static bool
advance_run(struct task_run *run)
{
	struct task *task = run->task;

	start_walks(run);
	crawl_advance(run->locate, clock_now());
	if (run->walks > 0 || run->next_target < task->target_count || !crawl_finished(run->locate))
		return false;
	if (!run->begun && !begin_work(run))
		return true;
	task->progress.counted = crawl_finished(run->count);
	crawl_advance(task->progress.counted ? run->load : run->count, clock_now());
	task->skipped.too_large =
		is_warmup(task) &&
		metacache_stats(meta_cache(run->task->env->meta)).full_at >= run->started_at;
	if (!task->progress.counted || !crawl_finished(run->load))
		return false;
	for (size_t i = 0; task->kind == TASK_DROP && i < task->target_count; i++)
		drop_target(&task->targets[i]);
	return true;
}

static bool
in_flight(const struct task_run *run)
{
	return run->walks > 0 || crawl_in_flight(run->locate) || crawl_in_flight(run->count) ||
	       crawl_in_flight(run->load);
}

static void
end_run(struct task_run *run)
{
	struct task *task = run->task;

	LIST_REMOVE(run, entry);
	crawl_free(run->locate);
	crawl_free(run->count);
	crawl_free(run->load);
	event_free(run->wake);
	event_free(run->tick);
	free(run);
	task->done(task);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct task_run *run = argument;

	(void)fd, (void)what;
	if (run->task->kind == TASK_PREFETCH && run->front->draining)
		return;
	if (run->task->cancelled ? !in_flight(run) : advance_run(run))
		end_run(run);
}

static enum crawl_pass
first_pass(enum task_kind kind)
{
	if (kind == TASK_DROP)
		return CRAWL_DROP;
	return kind == TASK_MEASURE ? CRAWL_MEASURE : CRAWL_COUNT;
}

void
task_run_start(struct task_run_list *runs, struct front *front, struct task *task)
{
	struct task_run *run = NEW(struct task_run);
	bool prefetch = task->kind == TASK_PREFETCH;
	struct timeval tick = clock_timeval(prefetch ? PREFETCH_POLL_INTERVAL : POLL_INTERVAL);
	enum crawl_pass load = task->kind == TASK_LOAD ? CRAWL_DATA : CRAWL_METADATA;

	*run = (struct task_run){ .front = front, .task = task, .started_at = meta_now() };
	run->tick = must(event_new(front->base, -1, EV_PERSIST, on_timer, run));
	run->wake = must(evtimer_new(front->base, on_timer, run));
	run->locate = crawl_new(front, task, CRAWL_LOCATE, run->wake);
	run->count = crawl_new(front, task, first_pass(task->kind), run->wake);
	run->load = crawl_new(front, task, prefetch ? CRAWL_PREFETCH : load, run->wake);
	task->run = run;
	run->begun = prefetch;
	if (prefetch)
		process_target(run, task->targets);
	LIST_INSERT_HEAD(runs, run, entry);
	event_add(run->tick, &tick);
	wake_soon(run);
}

void
task_run_end_all(struct task_run_list *runs)
{
	for (struct task_run *run = LIST_FIRST(runs), *next; run != NULL; run = next) {
		next = LIST_NEXT(run, entry);
		end_run(run);
	}
}
