#include "proxy/daemon/reload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/cluster/cluster.h"
#include "proxy/config/mount_entry.h"
#include "proxy/config/reload_plan.h"
#include "proxy/daemon/drain.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/metrics/metrics.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"

struct reload_waiter {
	LIST_ENTRY(reload_waiter) entry;
	struct control_conn *conn;
	uint64_t reload; /* the number of the reload whose result it waits for */
};

struct reloader {
	struct daemon *daemon;
	struct workqueue *workqueue;
	LIST_HEAD(, reload_waiter) waiters;
	uint64_t started; /* the number of the latest reload */
	bool reading, requested;

	/* These belong to the workqueue's thread while `reading` is set. */
	char *file;
	struct config *config;
	struct keyring keyring;
	char *errors;
};

struct reloader *
reload_new(struct daemon *daemon)
{
	struct reloader *reloader = NEW(struct reloader);

	reloader->daemon = daemon;
	reloader->workqueue = workqueue_new(daemon->base, "reload");
	reloader->file = must(strdup(daemon->config->file));
	return reloader;
}

bool
reload_free(struct reloader *reloader)
{
	if (!workqueue_free(reloader->workqueue))
		return false;
	free(reloader->file);
	free(reloader);
	return true;
}

static void
free_waiter(void *argument)
{
	struct reload_waiter *waiter = argument;

	LIST_REMOVE(waiter, entry);
	free(waiter);
}

/* `errors` must be lines of text that is safe to print. */
static json_t *
report_failure(char *errors)
{
	json_t *lines = must(json_array());
	char *rest;

	for (char *line = strtok_r(errors, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest)) {
		log_error("%s", line);
		json_array_append_new(lines, json_string(line));
	}
	log_error("the conf file is not reloaded, and nothing has changed");
	return must(json_pack("{s:{s:b, s:o}}", "result", "reloaded", false, "errors", lines));
}

static bool
keeps_its_name(const struct config *old, const struct config *new, const struct reload_plan *plan,
	       const struct config_export *export)
{
	for (size_t i = 0; i < new->export_count; i++)
		if (plan->indexes[i] == (size_t)(export - old->exports))
			return strcmp(new->exports[i].name, export->name) == 0;
	return false;
}

/*
 * A mounted export must keep its name and path. Otherwise programs would get ESTALE, or commands
 * would not find the export that the mount names.
 */
static void
check_mounts(const struct config *old, const struct config *new, const struct reload_plan *plan,
	     FILE *errors)
{
	struct mount_table table;
	const struct mntent *mount;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH)) {
		if (fd_shortage_check_errno(errno))
			fprintf(errors, "%s\n", FD_SHORTAGE_MESSAGE);
		return;
	}
	while ((mount = mount_table_next(&table)) != NULL) {
		const char *path = mount_entry_source_if_ours(mount, old);
		const struct config_export *export =
			path != NULL ? config_find_export(old, path) : NULL;

		if (export != NULL && !keeps_its_name(old, new, plan, export))
			fprintf(errors,
				"[export %s] is gone, or has another name or path, but is mounted "
				"on %s; unmount it first\n",
				ESCAPED(export->name), ESCAPED(mount->mnt_dir));
	}
	mount_table_close(&table);
}

/*
 * Fills in `plan` and `memory`. Returns the reasons to refuse the reload, which the caller frees,
 * or NULL.
 */
static char *
check_new_config(struct daemon *daemon, const struct config *new, struct reload_plan *plan,
		 struct memory_limits *memory)
{
	const struct config *old = daemon->config;
	char *text = NULL;
	size_t size;
	FILE *errors = must(open_memstream(&text, &size));

	if (!reload_plan_make(plan, old, new))
		fprintf(errors,
			"one run of nfsplusd has room for %d exports, including removed ones; "
			"restart it\n",
			CONFIG_MAX_EXPORTS);
	else if (!memlimit_compute(new, memory))
		fprintf(errors, "%s\n", FD_SHORTAGE_MESSAGE);
	else
		check_mounts(old, new, plan, errors);
	fclose(errors);
	if (size == 0)
		free(text);
	return size > 0 ? text : NULL;
}

/* The warnings are stored in the config, so that status shows them until the restart. */
static void
add_restart_warnings(struct config *config, const struct reload_plan *plan)
{
	config->warnings = must(reallocarray(config->warnings,
					     config->warning_count + plan->needs_restart_count + 1,
					     sizeof(char *)));
	for (size_t i = 0; i < plan->needs_restart_count; i++)
		if (asprintf(&config->warnings[config->warning_count++],
			     "%s has changed, and takes effect only when nfsplusd is restarted",
			     plan->needs_restart[i]) < 0)
			must(NULL);
}

static void
update_exports(struct daemon *daemon, size_t old_count)
{
	const struct config *config = daemon->config;

	for (size_t i = 0; i < old_count; i++) {
		routing_view_update(daemon->pipelines[i].view, config, &daemon->active.exports[i]);
		monitor_update(daemon->monitors[i]);
	}
	link_monitors_regroup(daemon->link_monitors);
	for (size_t i = old_count; i < config->export_count; i++) {
		daemon_start_export(daemon, i);
		worker_pool_add_export(daemon->workers, &daemon->pipelines[i], i);
	}
}

/* This runs on a separate thread, because its time grows with the size of the caches. */
static void
shrink_caches(void *argument)
{
	const struct daemon *daemon = argument;

	metacache_shrink(meta_cache(daemon->meta));
	blocks_apply_rules(daemon->blocks);
}

/* Takes over `config` and the contents of `keyring`, and frees the old config. Cannot fail. */
static void
apply_config(struct daemon *daemon, struct config *config, struct keyring *keyring,
	     struct reload_plan *plan)
{
	struct config *old = daemon->config;
	size_t old_count = old->export_count;
	bool cached[CONFIG_MAX_EXPORTS];

	for (size_t i = 0; i < old_count; i++)
		cached[i] = meta_find_export(daemon->meta, &daemon->active.exports[i]) != NULL;
	drain_carry_over(daemon->drains, config);

	worker_pool_pause(daemon->workers);
	for (size_t i = 0; i < config->export_count; i++)
		keyring_move_context(keyring, i,
				     &daemon->active.exports[plan->indexes[i]].links.tls);
	if (!reload_plan_apply(plan, old, config, cached))
		must(NULL);
	add_restart_warnings(config, plan);
	rule_paths_adopt(daemon->rule_paths, config);
	daemon->active.config = daemon->config = config;
	for (size_t i = 0; i < config->export_count; i++)
		daemon->active.exports[i].config = &config->exports[i];
	for (size_t i = old_count; i < config->export_count; i++)
		daemon->active.exports[i].clock = must(nas_clock_new());
	log_set_level(config->log_level);
	mem_budget_resize(&daemon->budget, daemon->memory.buffers);
	registry_update(daemon->registry, daemon->active.exports, config->export_count);
	meta_update(daemon->meta, config, daemon->memory.metadata);
	blocks_update(daemon->blocks, config, daemon->memory.blocks);
	cluster_update(daemon->cluster, config->cluster,
		       plan->keeps_cluster_keys ? NULL : &keyring->cluster);
	limits_update(daemon->limits, config);
	tracer_update(daemon->tracer, config);
	update_exports(daemon, old_count);
	worker_pool_resume(daemon->workers);

	drain_tick(daemon->drains, clock_now());
	tasks_reload(daemon->tasks);
	tasks_sweep(daemon->tasks, shrink_caches, daemon);
	config_free(old);
}

static json_t *
report_success(const struct config *config, const struct reload_plan *plan)
{
	json_t *needs_restart = must(json_array()), *warnings = must(json_array());

	for (size_t i = 0; i < config->warning_count; i++) {
		log_warning("%s", config->warnings[i]);
		json_array_append_new(warnings, json_string(config->warnings[i]));
	}
	for (size_t i = 0; i < plan->needs_restart_count; i++)
		json_array_append_new(needs_restart, json_string(plan->needs_restart[i]));
	log_info("reloaded %s", ESCAPED(config->file));
	return must(json_pack("{s:{s:b, s:o, s:o}}", "result", "reloaded", true, "needs_restart",
			      needs_restart, "warnings", warnings));
}

static void
load_work(void *argument)
{
	struct reloader *reloader = argument;

	reloader->config = config_load(reloader->file, &reloader->errors);
	if (reloader->config != NULL &&
	    !keyring_load(&reloader->keyring, reloader->config, &reloader->errors)) {
		config_free(reloader->config);
		reloader->config = NULL;
	}
}

static void
load_done(void *argument)
{
	struct reloader *reloader = argument;
	struct daemon *daemon = reloader->daemon;
	struct reload_waiter *waiter, *next;
	struct memory_limits memory = { 0 };
	struct reload_plan plan;
	json_t *reply;

	reloader->reading = false;
	if (reloader->config != NULL && !daemon->stopping) {
		reloader->errors = check_new_config(daemon, reloader->config, &plan, &memory);
		/* This is the only change that can fail, so it comes first. */
		if (reloader->errors == NULL)
			reloader->errors = metrics_update(daemon->metrics, reloader->config);
	}
	if (daemon->stopping) {
		reply = must(json_pack("{s:s}", "error", "nfsplusd is stopping"));
	} else if (reloader->config == NULL || reloader->errors != NULL) {
		reply = report_failure(must(reloader->errors));
	} else {
		daemon->memory = memory;
		apply_config(daemon, reloader->config, &reloader->keyring, &plan);
		reloader->config = NULL;
		reply = report_success(daemon->config, &plan);
	}
	keyring_clear(&reloader->keyring);
	config_free(reloader->config);
	free(reloader->errors);
	for (waiter = LIST_FIRST(&reloader->waiters); waiter != NULL; waiter = next) {
		next = LIST_NEXT(waiter, entry);
		if (waiter->reload == reloader->started) {
			control_conn_reply(waiter->conn, json_incref(reply));
			free_waiter(waiter);
		}
	}
	json_decref(reply);
	reload_tick(reloader);
}

/* Moves the rules to the directories that their symbolic links have been found to lead to. */
static void
apply_rule_paths(struct daemon *daemon)
{
	struct config *config = daemon->config;

	worker_pool_pause(daemon->workers);
	rule_paths_apply(daemon->rule_paths, config);
	meta_update(daemon->meta, config, daemon->memory.metadata);
	blocks_update(daemon->blocks, config, daemon->memory.blocks);
	for (size_t i = 0; i < config->export_count; i++)
		routing_view_update(daemon->pipelines[i].view, config, &daemon->active.exports[i]);
	worker_pool_resume(daemon->workers);
	tasks_sweep(daemon->tasks, shrink_caches, daemon);
}

/* A reload waits for the saved metadata, which must be loaded under one set of rules. */
void
reload_tick(struct reloader *reloader)
{
	if (reloader->daemon->stopping || !meta_loaded(reloader->daemon->meta))
		return;
	if (reloader->daemon->rule_paths->changed)
		apply_rule_paths(reloader->daemon);
	if (!reloader->requested || reloader->reading)
		return;
	reloader->started++;
	reloader->requested = false;
	reloader->reading = true;
	workqueue_add(reloader->workqueue, load_work, load_done, reloader);
}

void
reload_request(struct reloader *reloader, struct control_conn *conn)
{
	if (conn != NULL && reloader->daemon->stopping) {
		control_conn_error(conn, "nfsplusd is stopping");
		return;
	}
	if (conn != NULL) {
		struct reload_waiter *waiter = NEW(struct reload_waiter);

		/* The file may have changed since a reload in progress has read it. */
		waiter->reload = reloader->started + 1;
		waiter->conn = conn;
		LIST_INSERT_HEAD(&reloader->waiters, waiter, entry);
		control_conn_defer(conn, free_waiter, waiter);
	}
	reloader->requested = true;
	reload_tick(reloader);
}
