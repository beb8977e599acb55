#include "proxy/daemon/retune.h"

#include <stdlib.h>

#include "proxy/cluster/cluster.h"
#include "proxy/daemon/drain.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/limits/limits.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"

/* So that status shows it until the restart. */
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
	struct service *service = &daemon->service;
	const struct config *config = daemon->config;

	for (size_t i = 0; i < old_count; i++) {
		routing_view_update(daemon->pipelines[i].view, config, &service->exports[i]);
		monitor_update(daemon->monitors[i]);
	}
	for (size_t i = old_count; i < config->export_count; i++) {
		daemon_start_export(daemon, i);
		worker_pool_add_export(daemon->workers, &daemon->pipelines[i], i);
	}
}

/* On a thread of its own, as it takes as long as the caches are large. */
static void
shrink_caches(void *argument)
{
	const struct service *service = argument;

	metacache_shrink(meta_cache(service->meta));
	blocks_apply_rules(service->blocks);
}

void
apply_config(struct daemon *daemon, struct config *config, struct keyring *keyring,
	     struct reload_plan *plan)
{
	struct service *service = &daemon->service;
	struct config *old = daemon->config;
	size_t old_count = old->export_count;
	bool cached[CONFIG_MAX_EXPORTS];

	for (size_t i = 0; i < old_count; i++)
		cached[i] = meta_find_export(service->meta, &service->exports[i]) != NULL;
	drain_carry_over(daemon->drains, config);

	worker_pool_pause(daemon->workers);
	for (size_t i = 0; i < config->export_count; i++)
		keyring_move_context(keyring, i, &service->exports[plan->indexes[i]].links.tls);
	if (!reload_plan_apply(plan, old, config, cached))
		must(NULL);
	add_restart_warnings(config, plan);
	service->config = daemon->config = config;
	for (size_t i = 0; i < config->export_count; i++)
		service->exports[i].config = &config->exports[i];
	for (size_t i = old_count; i < config->export_count; i++)
		service->exports[i].clock = must(nas_clock_new());
	log_set_level(config->log_level);
	mem_budget_resize(&service->budget, daemon->memory.buffers);
	registry_update(daemon->registry, service->exports, config->export_count);
	meta_update(service->meta, config, daemon->memory.metadata);
	blocks_update(service->blocks, config, daemon->memory.blocks);
	cluster_update(service->cluster, config->cluster,
		       plan->keeps_cluster_keys ? NULL : &keyring->cluster);
	limits_update(service->limits, config);
	tracer_update(service->tracer, config);
	update_exports(daemon, old_count);
	worker_pool_resume(daemon->workers);

	drain_tick(daemon->drains, clock_now());
	tasks_reload(daemon->tasks);
	tasks_sweep(daemon->tasks, shrink_caches, service);
	config_free(old);
}
