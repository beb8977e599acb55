/* The running daemon's parts. For proxy/daemon/ only. Main thread. */
#ifndef PROXY_DAEMON_PARTS_H
#define PROXY_DAEMON_PARTS_H

#include "proxy/control/control_server.h"
#include "proxy/daemon/memlimit.h"
#include "proxy/daemon/systemd.h"
#include "proxy/daemon/worker_pool.h"
#include "proxy/export/monitor.h"
#include "proxy/front/rpcbind.h"
#include "proxy/locks/locks.h"

#define SIGNAL_COUNT 3

struct daemon {
	struct config *config;
	const struct rpcb_cleanup *rpcb_cleanup;
	struct memory_limits memory; /* of the latest config that was read without errors */
	struct service service;
	struct event_base *base;
	struct event *tick_timer, *signals[SIGNAL_COUNT];
	struct workqueue *disk_queue, *dns_queue, *rpcbind_queue;

	struct listen_sockets sockets;
	struct registry *registry;
	struct control_server *control;
	struct metrics *metrics;
	void *journal_memory, *write_state_memory, *history_memory;
	struct journal *journal;
	struct write_state write_state;
	struct history *history;
	struct rpcbind_registration registration;
	struct pipeline pipelines[CONFIG_MAX_EXPORTS];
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

/* Sets up an export of the config, but for its gates. The registry and the caches know of it. */
void daemon_start_export(struct daemon *daemon, size_t index);

#endif
