#include "proxy/daemon/daemon.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/cluster/cluster.h"
#include "proxy/daemon/daemon_commands.h"
#include "proxy/daemon/drain.h"
#include "proxy/daemon/reload.h"
#include "proxy/front/mount_server.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/shm_file.h"
#include "proxy/metrics/metrics.h"
#include "proxy/shared_meta/shared_meta.h"
#include "proxy/state/mounted_paths.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"

/* The main thread polls its parts this often, and faster during a stop. */
#define TICK (250 * MILLISECOND)
#define DRAIN_TICK (5 * MILLISECOND)

/* Calls that take longer are abandoned. The client retransmits them to the next run. */
#define DRAIN_TIMEOUT (5 * SECOND)

static const int signal_numbers[SIGNAL_COUNT] = { SIGTERM, SIGINT, SIGHUP };

static void
schedule_tick(struct daemon *daemon, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(daemon->tick_timer, &timeout);
}

/* The monitors keep running, because the calls in flight may still need another link. */
static void
begin_draining(struct daemon *daemon)
{
	if (daemon->draining)
		return;
	daemon->draining = true;
	for (size_t i = 0; i < daemon->config->export_count; i++)
		unstable_flush_all(daemon->pipelines[i].unstable);
	worker_pool_drain(daemon->workers, DRAIN_TIMEOUT);
	if (daemon->config->rpcbind != RPCBIND_NO)
		rpcbind_stop(&daemon->registration);
}

/* Clients are served while the metadata cache is saved, unless a second signal comes. */
static void
begin_stopping(struct daemon *daemon)
{
	if (daemon->stopping) {
		begin_draining(daemon);
		return;
	}
	daemon->stopping = true;
	systemd_stopping(&daemon->systemd);
	tasks_stop(daemon->tasks);
	tracer_stop(daemon->tracer);
	invalidation_stop(daemon->cluster);
	kernel_caches_stop(daemon->kernel_caches);
	meta_begin_saving(daemon->meta);
	schedule_tick(daemon, DRAIN_TICK);
}

static void
on_signal(evutil_socket_t number, short what, void *daemon)
{
	(void)what;
	if (number == SIGHUP) {
		reload_request(((struct daemon *)daemon)->reloader, NULL);
		return;
	}
	log_info("stopping");
	begin_stopping(daemon);
}

/* malloc keeps what a burst of calls has freed, so return it once `buffers` is empty. */
static void
trim_after_burst(struct daemon *daemon)
{
	uint64_t used = daemon->budget.used;

	if (used > daemon->peak_buffers) {
		daemon->peak_buffers = used;
	} else if (used == 0 && daemon->peak_buffers >= CONFIG_MIN_BUFFERS) {
		daemon->peak_buffers = 0;
		memory_trim();
	}
}

/* Tells the metadata cache where the export's mounted directories lie. */
static void
set_mount_points(struct daemon *daemon, const struct export *export)
{
	mounted_paths_set_mount_points(export->mounts, meta_find_export(daemon->meta, export),
				       meta_now());
}

/*
 * Below a prefix, the identity comes from one of the NAS's exports. If that has only been removed,
 * the others keep their cache. If it has changed, they may have too, so they are revalidated.
 */
static void
change_cached_root(struct meta_export *cache, const struct export *export,
		   const struct identity *old)
{
	nfs_fh3 root = export_root_handle(export), old_root = handle_view(&old->handle);

	if (old->path[0] == '\0' || !export_is_prefix(export))
		metacache_replace_root(cache, &root, meta_now());
	else if (strcmp(old->path, export->root.path) != 0)
		metacache_refresh(cache, &old_root, meta_now());
	else
		metacache_refresh_all(cache, meta_now());
}

static void
change_identity(struct daemon *daemon, struct monitor *monitor, struct meta_export *cache)
{
	struct identity old = monitor->export->root;

	worker_pool_pause(daemon->workers);
	monitor_change_identity(monitor);
	if (cache != NULL)
		change_cached_root(cache, monitor->export, &old);
	set_mount_points(daemon, monitor->export);
	worker_pool_resume(daemon->workers);
}

/* Applies what the monitors have found: an export's new identity, or its withdrawal. */
static void
apply_identity_changes(struct daemon *daemon)
{
	/* The root must not change while the metadata cache is being loaded or saved. */
	if (daemon->stopping || !meta_loaded(daemon->meta))
		return;
	for (size_t i = 0; i < daemon->config->export_count; i++) {
		struct monitor *monitor = daemon->monitors[i];
		struct meta_export *cache = meta_find_export(daemon->meta, monitor->export);

		if (monitor->identity_status == IDENTITY_CHANGED)
			change_identity(daemon, monitor, cache);
		if (monitor_take_withdrawal(monitor) && cache != NULL)
			metacache_refresh_all(cache, meta_now());
	}
}

static void
clean_blocks(void *blocks)
{
	blocks_clean(blocks);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct daemon *daemon = argument;

	(void)fd, (void)what;
	apply_identity_changes(daemon);
	if (daemon->stopping)
		mount_expiry_stop(&daemon->mount_expiry);
	else
		mount_expiry_tick(&daemon->mount_expiry, clock_now());
	registry_tick(daemon->registry);
	if (daemon->config->rpcbind != RPCBIND_NO)
		rpcbind_tick(&daemon->registration, clock_now());
	reload_tick(daemon->reloader);
	locks_tick(daemon->locks, clock_now());
	kernel_caches_tick(daemon->kernel_caches, clock_now());
	drain_tick(daemon->drains, clock_now());
	for (size_t i = 0; i < daemon->config->export_count; i++)
		fence_checker_tick(daemon->pipelines[i].fence_checker, clock_now());
	trim_after_burst(daemon);
	systemd_tick(&daemon->systemd, &daemon->active, worker_pool_is_alive(daemon->workers),
		     clock_now());
	if (blocks_tick(daemon->blocks, clock_now()))
		tasks_sweep(daemon->tasks, clean_blocks, daemon->blocks);
	if (daemon->stopping && !meta_saving(daemon->meta))
		begin_draining(daemon);
	if (daemon->draining && worker_pool_has_stopped(daemon->workers) &&
	    invalidation_flushed(daemon->cluster))
		event_base_loopbreak(daemon->base);
	schedule_tick(daemon, daemon->stopping ? DRAIN_TICK : TICK);
}

static void
assign_task(void *context, struct task *task)
{
	const struct daemon *daemon = context;

	worker_pool_assign_task(daemon->workers, task);
}

static bool
is_path_needed(void *tasks, size_t export, const char *path)
{
	return tasks_need_path(tasks, export, path);
}

static void
announce_ready(struct daemon *daemon)
{
	systemd_ready(&daemon->systemd, &daemon->active);
	log_info("%s, listening on localhost port %u", PACKAGE_STRING, daemon->config->port);
}

static void
on_first_rpcbind_attempt(struct rpcbind_registration *registration)
{
	struct daemon *daemon = CONTAINER_OF(registration, struct daemon, registration);

	if (daemon->config->rpcbind == RPCBIND_YES && registration->status != RPCBIND_REGISTERED) {
		log_error("rpcbind = yes in [proxy], but nfsplusd is %s",
			  rpcbind_status_text(registration->status));
		daemon->exit_status = EXIT_FAILURE;
		begin_stopping(daemon);
	} else {
		announce_ready(daemon);
	}
}

static void
init_daemon(struct daemon *daemon)
{
	const struct config *config = daemon->config;

	daemon->started_at = clock_now();
	daemon->base = must(event_base_new());
	daemon->tick_timer = must(evtimer_new(daemon->base, on_tick, daemon));
	for (size_t i = 0; i < SIGNAL_COUNT; i++) {
		daemon->signals[i] =
			must(evsignal_new(daemon->base, signal_numbers[i], on_signal, daemon));
		event_add(daemon->signals[i], NULL);
	}
	systemd_open(&daemon->systemd);
	daemon->state_queue = workqueue_new(daemon->base, "state");
	daemon->dns_queue = workqueue_new(daemon->base, "dns");
	daemon->rpcbind_queue = workqueue_new(daemon->base, "rpcbind");

	daemon->active.config = config;
	daemon->active.exports = must(calloc(CONFIG_MAX_EXPORTS, sizeof(struct export)));
	for (size_t i = 0; i < config->export_count; i++) {
		daemon->active.exports[i].config = &config->exports[i];
		daemon->active.exports[i].clock = must(nas_clock_new());
	}
	memlimit_compute(config, &daemon->memory);
	mem_budget_init(&daemon->budget, daemon->memory.buffers);
	daemon->link_monitors = link_monitors_new(daemon->base);
	daemon->drc = drc_new();
	daemon->limits = limits_new(config, &daemon->budget);
	daemon->kernel_caches = kernel_caches_new(daemon->base, config);
	daemon->mount_server = mount_server_new();
	daemon->locks =
		locks_new(daemon->base, &daemon->active, daemon->monitors, daemon->rpcbind_queue);
}

static bool
workers_alive(void *context)
{
	const struct daemon *daemon = context;

	return worker_pool_is_alive(daemon->workers);
}

static bool
open_metrics(struct daemon *daemon)
{
	char *errmsg;

	daemon->metrics =
		metrics_new(daemon->base, (struct metrics_source){ daemon_commands_status,
								   workers_alive, daemon });
	errmsg = metrics_update(daemon->metrics, daemon->config);
	if (errmsg == NULL)
		return true;
	log_error("%s", errmsg);
	free(errmsg);
	return false;
}

/* Takes the ports, directories and sockets that only one daemon can have. Logs a failure. */
static bool
open_exclusive_resources(struct daemon *daemon)
{
	const struct config *config = daemon->config;

	if (!listen_sockets_open(&daemon->sockets, config->port))
		return false;
	daemon->registry = registry_open(config->state_dir, daemon->active.exports,
					 config->export_count, daemon->state_queue);
	if (daemon->registry == NULL)
		return false;
	daemon->control =
		control_server_new(daemon->base, config->control, daemon_commands_dispatch, daemon);
	if (daemon->control == NULL || !open_metrics(daemon) || !locks_start(daemon->locks))
		return false;
	daemon->rule_paths = rule_paths_open(daemon->config, daemon->state_queue);
	daemon->blocks =
		blocks_open(config, daemon->active.exports, &daemon->budget, daemon->memory.blocks);
	return daemon->blocks != NULL;
}

/* The file lies beside the control socket, in /run, where writes never wait for a disk. */
static void *
map_run_file(const struct daemon *daemon, const char *suffix, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", daemon->config->control, suffix);
	return shm_file_map(path, size);
}

static void
open_run_files(struct daemon *daemon)
{
	uint64_t boot = shm_file_boot_id();

	daemon->journal_memory = map_run_file(daemon, "journal", journal_size());
	daemon->journal = journal_open(daemon->journal_memory, boot, clock_now());
	daemon->write_state_memory = map_run_file(daemon, "writes", write_state_size());
	daemon->write_state = write_state_open(daemon->write_state_memory, boot);
	daemon->history_memory = map_run_file(daemon, "history", history_size(HISTORY_SETS));
	daemon->history = history_open(daemon->history_memory, HISTORY_SETS, boot);
}

static void
close_journal(struct daemon *daemon)
{
	bool no_fences = true;

	for (size_t i = 0; i < daemon->config->export_count; i++)
		no_fences &= pipeline_has_no_fences(&daemon->pipelines[i]);
	journal_close(daemon->journal, no_fences);
	shm_file_unmap(daemon->journal_memory, journal_size());
}

void
daemon_start_export(struct daemon *daemon, size_t index)
{
	struct export *export = &daemon->active.exports[index];

	daemon->pipelines[index] =
		(struct pipeline){ .export = export,
				   .journal = daemon->journal,
				   .history = daemon->history,
				   .budget = &daemon->budget,
				   .meta = daemon->meta,
				   .blocks = daemon->blocks,
				   .limits = daemon->limits,
				   .cluster = daemon->cluster,
				   .other_fences =
					   index > 0 ? daemon->active.exports[0].fences : NULL };
	pipeline_init(&daemon->pipelines[index], daemon->config, &daemon->write_state,
		      daemon->base);
	set_mount_points(daemon, export);
	kernel_caches_add_export(daemon->kernel_caches, export,
				 meta_find_export(daemon->meta, export));
	invalidation_add_export(daemon->cluster, export);
	daemon->monitors[index] =
		monitor_new(daemon->base, export, daemon->link_monitors, daemon->registry,
			    daemon->dns_queue, drain_server_set(daemon->drains));
}

static void
start_workers(struct daemon *daemon)
{
	struct worker_params params = { .count = daemon->worker_count,
					.front = { .active = &daemon->active,
						   .budget = &daemon->budget,
						   .stats = &daemon->stats,
						   .drc = daemon->drc,
						   .journal = daemon->journal,
						   .meta = daemon->meta,
						   .mount_server = daemon->mount_server },
					.task_env = &daemon->task_env,
					.tracer = daemon->tracer,
					.pipelines = daemon->pipelines };

	daemon->workers = worker_pool_start(daemon->base, &params, &daemon->sockets);
}

static void
run_main_loop(struct daemon *daemon, struct keyring *keyring)
{
	const struct config *config = daemon->config;

	daemon->worker_count = worker_pool_size(config);
	open_run_files(daemon);
	daemon->meta = meta_open(config, daemon->active.exports, daemon->memory.metadata);
	blocks_attach(daemon->blocks, daemon->meta);
	locks_attach(daemon->locks, daemon->meta);
	daemon->cluster = cluster_open(daemon->base, config->cluster, &keyring->cluster);
	invalidation_open(daemon->cluster, daemon->base, config->state_dir, daemon->meta,
			  daemon->blocks);
	shared_meta_open(daemon->cluster);
	daemon->tracer = tracer_new(daemon->base, &daemon->active, daemon->meta);
	daemon->task_env = (struct task_env){ &daemon->active, daemon->meta,   daemon->blocks,
					      daemon->cluster, &daemon->stats, daemon->rule_paths };
	daemon->tasks = tasks_new(daemon->base, &daemon->task_env, daemon->state_queue, assign_task,
				  daemon);
	daemon->mount_expiry = (struct mount_expiry){ .active = &daemon->active,
						      .workqueue = daemon->state_queue,
						      .is_needed = is_path_needed,
						      .context = daemon->tasks };
	daemon->drains = drain_open(daemon);
	daemon->reloader = reload_new(daemon);
	for (size_t i = 0; i < config->export_count; i++) {
		keyring_move_context(keyring, i, &daemon->active.exports[i].links.tls);
		daemon_start_export(daemon, i);
	}
	start_workers(daemon);
	daemon->registration =
		(struct rpcbind_registration){ .port = config->port,
					       .ipv6 = daemon->sockets.tcp[1] >= 0,
					       .workqueue = daemon->rpcbind_queue,
					       .first_attempt_done = on_first_rpcbind_attempt };
	if (config->rpcbind == RPCBIND_NO)
		announce_ready(daemon);
	schedule_tick(daemon, 0);
	event_base_dispatch(daemon->base);
	worker_pool_free(daemon->workers);
	cluster_stop_client(daemon->cluster, daemon->base);
	close_journal(daemon);
	tasks_free(daemon->tasks);
	tracer_free(daemon->tracer);
	shared_meta_close(daemon->cluster);
	invalidation_close(daemon->cluster, daemon->config->state_dir);
	meta_close(daemon->meta);
}

static void
stop_threads(struct daemon *daemon)
{
	bool disks_stopped = daemon->blocks == NULL || blocks_close(daemon->blocks);

	if (workqueue_free(daemon->rpcbind_queue) && locks_free(daemon->locks) &&
	    workqueue_free(daemon->state_queue) && workqueue_free(daemon->dns_queue) &&
	    kernel_caches_free(daemon->kernel_caches) && cluster_close(daemon->cluster) &&
	    (daemon->reloader == NULL || reload_free(daemon->reloader)) && disks_stopped)
		return;
	/* The stuck thread still uses memory that would be freed, so exit without cleaning up. */
	log_warning("exiting while a thread is still blocked on a disk, a DNS lookup or rpcbind");
	log_stop();
	_exit(daemon->exit_status);
}

/* This also runs after a failed start, when only some of the parts exist. */
static void
free_daemon(struct daemon *daemon)
{
	if (daemon->control != NULL)
		control_server_free(daemon->control);
	if (daemon->metrics != NULL)
		metrics_free(daemon->metrics);
	listen_sockets_close(&daemon->sockets);
	locks_stop(daemon->locks);
	if (daemon->rule_paths != NULL)
		rule_paths_close(daemon->rule_paths);
	stop_threads(daemon);
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS && daemon->monitors[i] != NULL; i++) {
		monitor_free(daemon->monitors[i]);
		pipeline_clear(&daemon->pipelines[i]);
		linkset_clear(&daemon->active.exports[i].links);
	}
	link_monitors_free(daemon->link_monitors);
	if (daemon->write_state_memory != NULL) {
		write_state_close(&daemon->write_state);
		shm_file_unmap(daemon->write_state_memory, write_state_size());
		history_close(daemon->history);
		shm_file_unmap(daemon->history_memory, history_size(HISTORY_SETS));
	}
	if (daemon->drains != NULL)
		drain_free(daemon->drains);
	if (daemon->registry != NULL)
		registry_close(daemon->registry);
	mount_server_free(daemon->mount_server);
	drc_free(daemon->drc);
	call_stats_clear(&daemon->stats);
	limits_free(daemon->limits);
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++)
		nas_clock_free(daemon->active.exports[i].clock);
	free(daemon->active.exports);
	systemd_close(&daemon->systemd);
	for (size_t i = 0; i < SIGNAL_COUNT; i++)
		event_free(daemon->signals[i]);
	event_free(daemon->tick_timer);
	event_base_free(daemon->base);
}

int
daemon_run(struct config *config, struct keyring *keyring)
{
	struct daemon daemon = { .config = config, .exit_status = EXIT_SUCCESS };

	init_daemon(&daemon);
	if (open_exclusive_resources(&daemon))
		run_main_loop(&daemon, keyring);
	else
		daemon.exit_status = EXIT_FAILURE;
	free_daemon(&daemon);
	keyring_clear(keyring);
	config_free(daemon.config);
	return daemon.exit_status;
}
