/*
 * Creates the daemon's parts, runs the main thread's event loop, and destroys the parts again. Only
 * the main thread may use struct daemon, and only files in this directory do.
 *
 * A stop has two phases. While `stopping`, clients are still served and the metadata cache is
 * saved. While `draining`, no new calls are read, and the workers finish the calls in flight.
 */
#ifndef PROXY_DAEMON_DAEMON_H
#define PROXY_DAEMON_DAEMON_H

#include "proxy/control/control_server.h"
#include "proxy/daemon/keyring.h"
#include "proxy/daemon/memlimit.h"
#include "proxy/daemon/systemd.h"
#include "proxy/daemon/worker_pool.h"
#include "proxy/export/monitor.h"
#include "proxy/front/mount_expiry.h"
#include "proxy/front/rpcbind.h"
#include "proxy/locks/locks.h"

#define SIGNAL_COUNT 3

struct daemon {
	struct config *config;       /* the owner of active.config; only a reload modifies it */
	struct memory_limits memory; /* those of `config` */
	struct active_config active;
	struct mem_budget budget;
	struct call_stats stats;
	struct event_base *base;
	struct event *tick_timer, *signals[SIGNAL_COUNT];
	struct workqueue *state_queue, *dns_queue, *rpcbind_queue;

	struct listen_sockets sockets;
	struct registry *registry;
	struct control_server *control;
	struct metrics *metrics;
	void *journal_memory, *write_state_memory, *history_memory;
	struct write_state write_state;
	struct history *history;
	struct rpcbind_registration registration;
	struct drc *drc;
	struct journal *journal;
	struct mount_server *mount_server;
	struct rule_paths *rule_paths;
	struct mount_expiry mount_expiry;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */
	struct kernel_caches *kernel_caches;
	struct limits *limits;
	struct tracer *tracer;
	struct task_env task_env;
	struct pipeline pipelines[CONFIG_MAX_EXPORTS];
	struct link_monitors *link_monitors;
	struct monitor *monitors[CONFIG_MAX_EXPORTS];
	unsigned worker_count;
	struct worker_pool *workers;
	struct tasks *tasks;
	struct locks *locks;
	struct drain_state *drains;
	struct reloader *reloader;
	struct systemd_notifier systemd;

	int64_t started_at;
	uint64_t peak_buffers;
	bool stopping, draining;
	int exit_status;
};

/* Serves until SIGTERM or SIGINT, and returns the exit status. Consumes both arguments. */
int daemon_run(struct config *config, struct keyring *keyring);

/*
 * Sets up the export at `index` of the config, except for the workers' stages. The registry and the
 * caches must know the export already.
 */
void daemon_start_export(struct daemon *daemon, size_t index);

#endif
