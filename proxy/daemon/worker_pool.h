/* The workers, and the accepting of connections for them. Main thread. */
#ifndef PROXY_DAEMON_WORKER_POOL_H
#define PROXY_DAEMON_WORKER_POOL_H

#include "proxy/daemon/pipeline.h"
#include "proxy/front/front.h"
#include "proxy/front/listen_sockets.h"
#include "proxy/tasks/task.h"

struct worker_pool;

/* The number of workers that the settings ask for. */
unsigned worker_pool_size(const struct config *config);

struct worker_pool *worker_pool_start(struct event_base *base, struct service *service,
				      struct pipeline *pipelines,
				      const struct listen_sockets *sockets);

/* False while some worker has been stuck for 10 s. A NAS that is away makes none stuck. */
bool worker_pool_is_alive(const struct worker_pool *pool);

/* The workers take turns. */
void worker_pool_assign_task(struct worker_pool *pool, struct task *task);

/*
 * Returns once each worker rests between two events, so that the main thread may change all that
 * they use. Not for a crew that is draining.
 */
void worker_pool_pause(struct worker_pool *pool);
void worker_pool_resume(struct worker_pool *pool);

/* For a new export, during a pause. */
void worker_pool_add_export(struct worker_pool *pool, struct pipeline *pipeline, size_t export);

/* Accepts no more, and has the workers finish what is in flight, for `limit` at most. */
void worker_pool_drain(struct worker_pool *pool, int64_t timeout);
bool worker_pool_has_stopped(const struct worker_pool *pool);

/* For a crew that is draining. */
void worker_pool_free(struct worker_pool *pool);

#endif
