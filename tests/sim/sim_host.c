#include "tests/sim/sim_host.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/daemon/pipeline.h"
#include "proxy/export/monitor.h"
#include "proxy/lib/memory.h"
#include "tests/sim/sim_nas.h"
#include "tests/sim/sim_network.h"

#define BOOT 1
#define SMALL_HISTORY 2 /* sets; few enough to force evictions */
#define CHECKER_TICK (250 * MILLISECOND)

/* With `buffers` this small, writes have to wait for memory. */
#define SMALL_BUFFERS (6 * BLOCK_BYTES)

static int64_t write_fence = CONFIG_FOREVER;

static struct sim_host {
	struct config_server servers[MAX_LINKS];
	struct config_export config;
	void *journal_memory, *write_state_memory, *history_memory;
	uint64_t buffers;
	struct event_base *base; /* never run; sim_host_step() calls the ticks */
	unsigned run;

	struct export export;
	struct journal *journal;
	struct write_state write_state;
	struct history *history;
	struct mem_budget budget;
	struct pipeline pipeline;
	struct link_monitors *link_monitors;
	struct monitor *monitor;
	struct conn_pool *pools[WORKERS];
	int64_t link_monitors_due, monitor_due, checker_due;
	struct stage *workers[WORKERS];
} host;

static void
start_daemon(void)
{
	static const uint32_t root = ROOT_OBJECT;
	nfs_fh3 handle = sim_nas_handle(&root);

	host.export = (struct export){ .config = &host.config,
				       .identified = host.run++ > 0,
				       .clock = must(nas_clock_new()) };
	host.journal = journal_open(host.journal_memory, BOOT, clock_now());
	host.write_state = write_state_open(host.write_state_memory, BOOT);
	host.history = history_open(host.history_memory, SMALL_HISTORY, BOOT);
	mem_budget_init(&host.budget, host.buffers);
	host.pipeline = (struct pipeline){ .export = &host.export,
					   .journal = host.journal,
					   .history = host.history,
					   .budget = &host.budget };
	pipeline_init(&host.pipeline,
		      &(struct config){ .exports = &host.config, .export_count = 1 },
		      &host.write_state, host.base);
	handle_set(&host.export.root.handle, &handle);
	host.export.identified = true;
	host.link_monitors = link_monitors_new(host.base);
	host.monitor = monitor_new(host.base, &host.export, host.link_monitors, NULL, NULL, NULL);
	host.link_monitors_due = host.monitor_due = 0;
	for (unsigned i = 0; i < WORKERS; i++) {
		host.pools[i] = conn_pool_new(host.base, WORKERS);
		host.workers[i] = pipeline_build(&host.pipeline, host.base, NULL, host.pools[i],
						 (struct prefetcher){ 0 });
	}
}

/*
 * Destroying the stages does not touch the journal, so that looks as it would after a crash. It
 * does change the write state, so a crash continues from a copy made beforehand.
 */
static void
stop_daemon(bool orderly)
{
	void *at_crash = orderly ? NULL : must(malloc(write_state_size()));

	if (!orderly)
		memcpy(at_crash, host.write_state_memory, write_state_size());
	for (unsigned i = 0; i < WORKERS; i++) {
		stages_destroy(host.workers[i]);
		conn_pool_free(host.pools[i]);
	}
	monitor_free(host.monitor);
	journal_close(host.journal, orderly && pipeline_has_no_fences(&host.pipeline));
	if (coherence_is_broken(host.pipeline.coherence))
		sim_fail("coherent nodes are found to disagree");
	pipeline_clear(&host.pipeline);
	link_monitors_free(host.link_monitors);
	linkset_clear(&host.export.links);
	nas_clock_free(host.export.clock);
	write_state_close(&host.write_state);
	history_close(host.history);
	if (host.budget.used != 0)
		sim_fail("retained data is not released");
	if (!orderly) {
		free(host.write_state_memory);
		host.write_state_memory = at_crash;
	}
}

void
sim_host_begin(unsigned links, bool may_idle_links)
{
	host = (struct sim_host){ .journal_memory = must(calloc(1, journal_size())),
				  .write_state_memory = must(calloc(1, write_state_size())),
				  .history_memory = must(calloc(1, history_size(SMALL_HISTORY))),
				  .buffers = one_in(3) ? SMALL_BUFFERS : 256 << 20,
				  .base = must(event_base_new()) };
	host.config = (struct config_export){ .name = "/data",
					      .path = "/data",
					      .servers = host.servers,
					      .server_count = links,
					      .port = 2049,
					      .mount_port = 635,
					      .link_timeout = LINK_TIMEOUT,
					      .write_fence = write_fence };
	host.config.connections = one_in(4) ? 1 : CONFIG_AUTO;
	host.config.routing = one_in(4) ? ROUTING_ROUND_ROBIN : ROUTING_ADAPTIVE;
	if (may_idle_links && one_in(4))
		host.config.routing = ROUTING_AFFINITY;
	for (unsigned i = 0; i < links; i++)
		host.servers[i].address = sim_network_address(i);
	if (wires[1].node == wires[0].node && one_in(2)) {
		host.servers[0].group = host.servers[1].group = 1;
		wires[0].joined = wires[1].joined = links > 1;
	}
	start_daemon();
}

void
sim_host_step(void)
{
	int64_t now = clock_now();

	if (now >= host.link_monitors_due)
		host.link_monitors_due = now + link_monitors_tick(host.link_monitors, now);
	if (now >= host.monitor_due)
		host.monitor_due = now + monitor_tick(host.monitor, now);
	if (now >= host.checker_due) {
		host.checker_due = now + CHECKER_TICK;
		fence_checker_tick(host.pipeline.fence_checker, now);
	}
	for (unsigned i = 0; i < WORKERS; i++)
		stages_tick(host.workers[i], now);
}

void
sim_host_end(void)
{
	stop_daemon(true);
	event_base_free(host.base);
	free(host.journal_memory);
	free(host.history_memory);
	free(host.write_state_memory);
}

void
sim_host_restart(bool orderly)
{
	stop_daemon(orderly);
	start_daemon();
}

void
sim_host_set_link_timeout(int64_t timeout)
{
	host.config.link_timeout = timeout;
	monitor_update(host.monitor);
	link_monitors_regroup(host.link_monitors);
}

void
sim_host_set_write_fence(int64_t bound)
{
	write_fence = bound;
}

unsigned
sim_host_run(void)
{
	return host.run;
}

struct stage *
sim_host_worker(unsigned worker)
{
	return host.workers[worker];
}

unsigned
sim_host_links_up(void)
{
	unsigned up = 0;

	for (unsigned i = 0; i < host.config.server_count; i++)
		up += host.monitor->mlinks[i]->health.state == LINK_UP;
	return up;
}

bool
sim_host_has_unusable_link(void)
{
	for (unsigned i = 0; i < host.config.server_count; i++)
		if (host.export.links.links[i]->use == LINK_USE_NONE)
			return true;
	return false;
}

bool
sim_host_has_unresponsive_link(void)
{
	for (unsigned i = 0; i < host.config.server_count; i++)
		if (host.export.links.links[i]->unresponsive_since != 0)
			return true;
	return false;
}

bool
sim_host_has_fences(void)
{
	return !pipeline_has_no_fences(&host.pipeline);
}

bool
sim_host_has_fenced_call(void)
{
	struct fence_report report;
	size_t fence_count;

	return fences_report(host.export.fences, &report, 1, &fence_count, clock_now()) > 0;
}
