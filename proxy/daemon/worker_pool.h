/*
 * Runs the worker threads, and accepts client connections for them. A worker is an event loop with
 * its share of the connections, and with its own stages and NAS connections for every export. Only
 * the main thread may call these functions.
 */
#ifndef PROXY_DAEMON_WORKER_POOL_H
#define PROXY_DAEMON_WORKER_POOL_H

#include "proxy/daemon/pipeline.h"
#include "proxy/front/front.h"
#include "proxy/front/listen_sockets.h"
#include "proxy/tasks/task.h"

struct worker_pool;

/* What each worker is built from. */
struct worker_params {
	unsigned count;
	struct front_shared front;
	const struct task_env *task_env;
	struct tracer *tracer;
	struct pipeline *pipelines; /* one for each export */
};

/* Returns the number of workers that `config` asks for. */
unsigned worker_pool_size(const struct config *config);

struct worker_pool *worker_pool_start(struct event_base *base, const struct worker_params *params,
				      const struct listen_sockets *sockets);

/*
 * Returns false while some worker's event loop has been stuck for 10 s. An unreachable NAS does not
 * block a worker.
 */
bool worker_pool_is_alive(const struct worker_pool *pool);

/*
 * Gives `task` to the next worker in turn. worker_pool_free() ends it if it is still running.
 */
void worker_pool_assign_task(struct worker_pool *pool, struct task *task);

/*
 * Returns once every worker is waiting between two events. Until worker_pool_resume(), the main
 * thread may change anything that the workers use. Do not pause a pool that is draining.
 */
void worker_pool_pause(struct worker_pool *pool);
void worker_pool_resume(struct worker_pool *pool);

/* Builds each worker's stages for a new export. The pool must be paused. */
void worker_pool_add_export(struct worker_pool *pool, struct pipeline *pipeline, size_t export);

/*
 * Stops accepting connections. The workers finish the calls in flight, for at most `timeout`, and
 * then stop.
 */
void worker_pool_drain(struct worker_pool *pool, int64_t timeout);
bool worker_pool_has_stopped(const struct worker_pool *pool);

/* Waits for the workers to stop. worker_pool_drain() must have been called. */
void worker_pool_free(struct worker_pool *pool);

#endif
