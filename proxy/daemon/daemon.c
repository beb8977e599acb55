#include "proxy/daemon/daemon.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/cluster/cluster.h"
#include "proxy/control/server.h"
#include "proxy/daemon/commands.h"
#include "proxy/daemon/drains.h"
#include "proxy/daemon/pressure.h"
#include "proxy/daemon/reload.h"
#include "proxy/daemon/roots.h"
#include "proxy/front/advertiser.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/meta/meta.h"
#include "proxy/metrics/metrics.h"
#include "proxy/state/keepsake.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"

#define TICK (250 * MILLISECOND)
#define DRAIN_TICK (5 * MILLISECOND)
#define DRAIN_LIMIT (5 * SECOND)

static const int signal_numbers[SIGNAL_COUNT] = { SIGTERM, SIGINT, SIGHUP };

static void
schedule_tick(struct daemon *daemon, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(daemon->tick, &timeout);
}

/* The links are watched to the end, as the calls in flight may yet need another. */
static void
begin_draining(struct daemon *daemon)
{
	if (daemon->draining)
		return;
	daemon->draining = true;
	for (size_t i = 0; i < daemon->service.config->export_count; i++)
		unstable_flush_all(daemon->pipelines[i].unstable);
	crew_drain(daemon->crew, DRAIN_LIMIT);
	if (daemon->service.config->rpcbind != RPCBIND_NO)
		advertiser_stop(&daemon->advertiser);
}

/* Clients are served while the cache is saved. A second call does not wait for that. */
static void
begin_stopping(struct daemon *daemon)
{
	if (daemon->stopping) {
		begin_draining(daemon);
		return;
	}
	daemon->stopping = true;
	supervisor_stopping(&daemon->supervisor);
	tasks_stop(daemon->tasks);
	tracer_stop(daemon->service.tracer);
	invalidation_stop(daemon->service.cluster);
	meta_begin_saving(daemon->service.meta);
	schedule_tick(daemon, DRAIN_TICK);
}

static void
on_signal(evutil_socket_t number, short what, void *daemon)
{
	(void)what;
	if (number == SIGHUP) {
		reloader_ask(((struct daemon *)daemon)->reloader, NULL);
		return;
	}
	log_info("stopping");
	begin_stopping(daemon);
}

/* The allocator keeps what a burst took, in pieces. */
static void
trim_after_burst(struct daemon *daemon)
{
	uint64_t used = daemon->service.budget.used;

	if (used > daemon->peak_buffers) {
		daemon->peak_buffers = used;
	} else if (used == 0 && daemon->peak_buffers >= CONFIG_MIN_BUFFERS) {
		daemon->peak_buffers = 0;
		memory_trim();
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
	roots_tick(daemon);
	registry_tick(daemon->registry);
	if (daemon->service.config->rpcbind != RPCBIND_NO)
		advertiser_tick(&daemon->advertiser, clock_now());
	reloader_tick(daemon->reloader);
	locks_tick(daemon->locks, clock_now());
	drains_tick(daemon->drains, clock_now());
	for (size_t i = 0; i < daemon->service.config->export_count; i++)
		fence_checker_tick(daemon->pipelines[i].fence_checker, clock_now());
	trim_after_burst(daemon);
	supervisor_tick(&daemon->supervisor, &daemon->service, crew_alive(daemon->crew),
			clock_now());
	if (blocks_tick(daemon->service.blocks, clock_now()))
		tasks_sweep(daemon->tasks, clean_blocks, daemon->service.blocks);
	if (daemon->stopping && !meta_saving(daemon->service.meta))
		begin_draining(daemon);
	if (daemon->draining && crew_ended(daemon->crew) &&
	    invalidation_flushed(daemon->service.cluster))
		event_base_loopbreak(daemon->base);
	schedule_tick(daemon, daemon->stopping ? DRAIN_TICK : TICK);
}

static void
assign_task(void *context, struct task *task)
{
	const struct daemon *daemon = context;

	crew_assign(daemon->crew, task);
}

static void
announce(struct daemon *daemon)
{
	supervisor_ready(&daemon->supervisor, &daemon->service);
	log_info("%s, listening on localhost port %u", PACKAGE_STRING,
		 daemon->service.config->port);
}

static void
on_advertised(struct advertiser *advertiser)
{
	struct daemon *daemon = CONTAINER_OF(advertiser, struct daemon, advertiser);

	if (daemon->service.config->rpcbind == RPCBIND_YES &&
	    advertiser->registration != REGISTRATION_DONE) {
		log_error("rpcbind = yes in [proxy], but nfsplusd is %s",
			  registration_text(advertiser->registration));
		daemon->exit_status = EXIT_FAILURE;
		begin_stopping(daemon);
	} else {
		announce(daemon);
	}
}

static void
prepare(struct daemon *daemon)
{
	const struct config *config = daemon->config;
	struct service *service = &daemon->service;

	daemon->started_at = clock_now();
	daemon->base = must(event_base_new());
	daemon->tick = must(evtimer_new(daemon->base, on_tick, daemon));
	for (size_t i = 0; i < SIGNAL_COUNT; i++) {
		daemon->signals[i] =
			must(evsignal_new(daemon->base, signal_numbers[i], on_signal, daemon));
		event_add(daemon->signals[i], NULL);
	}
	supervisor_open(&daemon->supervisor);
	daemon->disk = jobs_new(daemon->base, "disk");
	daemon->dns = jobs_new(daemon->base, "dns");
	daemon->rpcbind = jobs_new(daemon->base, "rpcbind");

	service->config = config;
	service->exports = must(calloc(CONFIG_MAX_EXPORTS, sizeof(struct export)));
	for (size_t i = 0; i < config->export_count; i++) {
		service->exports[i].config = &config->exports[i];
		service->exports[i].clock = must(nas_clock_new());
	}
	pressure_fit(config, &daemon->memory);
	budget_init(&service->budget, daemon->memory.buffers);
	service->duplicates = duplicates_new();
	service->limits = limits_new(config, &service->budget);
	mount_list_init(&service->mounts);
	daemon->locks = locks_new(daemon->base, service, daemon->monitors, daemon->rpcbind);
}

static bool
workers_alive(void *context)
{
	const struct daemon *daemon = context;

	return crew_alive(daemon->crew);
}

static bool
open_metrics(struct daemon *daemon)
{
	char *cause;

	daemon->metrics = metrics_new(
		daemon->base, (struct pages_source){ commands_status, workers_alive, daemon });
	cause = metrics_update(daemon->metrics, daemon->service.config);
	if (cause == NULL)
		return true;
	log_error("%s", cause);
	free(cause);
	return false;
}

/* Takes what only one daemon can have. */
static bool
claim(struct daemon *daemon)
{
	const struct config *config = daemon->service.config;

	if (!ports_open(&daemon->ports, config->port))
		return false;
	daemon->registry = registry_open(config->state_dir, daemon->service.exports,
					 config->export_count, daemon->disk);
	if (daemon->registry == NULL)
		return false;
	daemon->control = control_server_new(daemon->base, config->control, commands_serve, daemon);
	if (daemon->control == NULL || !open_metrics(daemon) ||
	    !locks_start(daemon->locks, daemon->guardian))
		return false;
	daemon->service.blocks = blocks_open(config, daemon->service.exports,
					     &daemon->service.budget, daemon->memory.blocks);
	return daemon->service.blocks != NULL;
}

/* The file lies beside the control socket, in /run, where writing it waits on no disk. */
static void *
map_run_file(const struct daemon *daemon, const char *suffix, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", daemon->service.config->control, suffix);
	return keepsake_map(path, size);
}

static void
open_journal(struct daemon *daemon)
{
	uint64_t boot = keepsake_boot();

	daemon->journal_memory = map_run_file(daemon, "journal", journal_size());
	daemon->journal = journal_open(daemon->journal_memory, boot, clock_now());
	daemon->service.journal = daemon->journal;
	daemon->write_state_memory = map_run_file(daemon, "writes", write_state_size());
	daemon->write_state = write_state_open(daemon->write_state_memory, boot);
	daemon->history_memory = map_run_file(daemon, "history", history_size(HISTORY_SETS));
	daemon->history = history_open(daemon->history_memory, HISTORY_SETS, boot);
}

static void
close_journal(struct daemon *daemon)
{
	bool settled = true;

	for (size_t i = 0; i < daemon->service.config->export_count; i++)
		settled &= pipeline_settled(&daemon->pipelines[i]);
	journal_close(daemon->journal, settled);
	keepsake_unmap(daemon->journal_memory, journal_size());
}

void
daemon_start_export(struct daemon *daemon, size_t index)
{
	struct service *service = &daemon->service;
	struct export *export = &service->exports[index];

	daemon->pipelines[index] =
		(struct pipeline){ .export = export,
				   .workers = daemon->workers,
				   .journal = daemon->journal,
				   .history = daemon->history,
				   .budget = &service->budget,
				   .meta = service->meta,
				   .blocks = service->blocks,
				   .limits = service->limits,
				   .cluster = service->cluster,
				   .other_fences = index > 0 ? service->exports[0].fences : NULL };
	pipeline_init(&daemon->pipelines[index], daemon->config, &daemon->write_state,
		      daemon->base);
	roots_place_mounts(daemon, export);
	invalidation_add_export(service->cluster, export);
	daemon->monitors[index] = monitor_new(daemon->base, export, daemon->registry, daemon->dns,
					      drains_servers(daemon->drains));
}

static void
serve(struct daemon *daemon, struct keyring *keyring)
{
	struct service *service = &daemon->service;
	const struct config *config = service->config;

	daemon->workers = crew_size(config);
	open_journal(daemon);
	service->meta = meta_open(config, service->exports, daemon->memory.metadata);
	blocks_attach(service->blocks, service->meta);
	service->cluster = cluster_open(daemon->base, config->cluster, &keyring->cluster);
	invalidation_open(service->cluster, daemon->base, config->state_dir, service->meta,
			  service->blocks);
	service->tracer = tracer_new(daemon->base, service);
	daemon->tasks = tasks_new(daemon->base, service, daemon->disk, assign_task, daemon);
	daemon->drains = drains_open(daemon);
	daemon->reloader = reloader_new(daemon);
	for (size_t i = 0; i < config->export_count; i++) {
		keyring_hand_over(keyring, i, &service->exports[i].links.tls);
		daemon_start_export(daemon, i);
	}
	daemon->crew = crew_start(daemon->base, service, daemon->pipelines, &daemon->ports);
	daemon->advertiser = (struct advertiser){ .port = config->port,
						  .ipv6 = daemon->ports.stream[1] >= 0,
						  .jobs = daemon->rpcbind,
						  .tried_once = on_advertised };
	if (config->rpcbind == RPCBIND_NO)
		announce(daemon);
	schedule_tick(daemon, 0);
	event_base_dispatch(daemon->base);
	crew_free(daemon->crew);
	cluster_leave(service->cluster, daemon->base);
	close_journal(daemon);
	tasks_free(daemon->tasks);
	tracer_free(service->tracer);
	invalidation_close(service->cluster, service->config->state_dir);
	meta_close(service->meta);
}

static void
finish_jobs(struct daemon *daemon)
{
	struct blocks *blocks = daemon->service.blocks;
	bool disks_stopped = blocks == NULL || blocks_close(blocks);

	if (jobs_free(daemon->rpcbind) && locks_free(daemon->locks) && jobs_free(daemon->disk) &&
	    jobs_free(daemon->dns) && cluster_close(daemon->service.cluster) &&
	    (daemon->reloader == NULL || reloader_free(daemon->reloader)) && disks_stopped)
		return;
	/* That thread still uses what would be freed. */
	log_warning("exiting while a disk, a DNS look-up or rpcbind is slow");
	log_stop();
	_exit(daemon->exit_status);
}

static void
take_apart(struct daemon *daemon)
{
	struct service *service = &daemon->service;

	if (daemon->control != NULL)
		control_server_free(daemon->control);
	if (daemon->metrics != NULL)
		metrics_free(daemon->metrics);
	ports_close(&daemon->ports);
	locks_stop(daemon->locks);
	finish_jobs(daemon);
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS && daemon->monitors[i] != NULL; i++) {
		monitor_free(daemon->monitors[i]);
		pipeline_clear(&daemon->pipelines[i]);
		linkset_clear(&service->exports[i].links);
	}
	if (daemon->write_state_memory != NULL) {
		write_state_close(&daemon->write_state);
		keepsake_unmap(daemon->write_state_memory, write_state_size());
		history_close(daemon->history);
		keepsake_unmap(daemon->history_memory, history_size(HISTORY_SETS));
	}
	if (daemon->drains != NULL)
		drains_free(daemon->drains);
	if (daemon->registry != NULL)
		registry_close(daemon->registry);
	mount_list_remove(&service->mounts, NULL);
	duplicates_free(service->duplicates);
	figures_clear(&service->figures);
	limits_free(service->limits);
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++)
		nas_clock_free(service->exports[i].clock);
	free(service->exports);
	supervisor_close(&daemon->supervisor);
	for (size_t i = 0; i < SIGNAL_COUNT; i++)
		event_free(daemon->signals[i]);
	event_free(daemon->tick);
	event_base_free(daemon->base);
}

int
daemon_run(struct config *config, struct keyring *keyring, const struct guardian *guardian)
{
	struct daemon daemon = { .config = config,
				 .guardian = guardian,
				 .exit_status = EXIT_SUCCESS };

	prepare(&daemon);
	if (claim(&daemon))
		serve(&daemon, keyring);
	else
		daemon.exit_status = EXIT_FAILURE;
	take_apart(&daemon);
	keyring_clear(keyring);
	config_free(daemon.config);
	return daemon.exit_status;
}
