#include "proxy/daemon/worker_pool.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/front/dispatch.h"
#include "proxy/lib/acceptor.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define MAX_AUTO_WORKERS 8

/* The kernel makes 16 at most. Each costs memory outside `buffers`. */
#define MAX_TRUSTED_CONNS 256

struct worker_pause {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	unsigned paused_count;
	bool requested;
};

struct worker_pool {
	const struct service *service;
	struct worker_pause pause;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	struct worker *workers[CONFIG_MAX_THREADS];
	unsigned size;
	unsigned next_for_task;        /* tasks so far */
	unsigned next_for_replacement; /* the turn of next_to_replace() */
};

unsigned
worker_pool_size(const struct config *config)
{
	cpu_set_t cpus;

	if (config->threads != CONFIG_AUTO)
		return config->threads;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		return MAX_AUTO_WORKERS;
	return MIN((unsigned)CPU_COUNT(&cpus), MAX_AUTO_WORKERS);
}

static unsigned
count_trusted_conns(const struct worker_pool *pool)
{
	unsigned total = 0;

	for (unsigned i = 0; i < pool->size; i++)
		total += worker_trusted_conns(pool->workers[i]);
	return total;
}

static struct worker *
least_busy(const struct worker_pool *pool)
{
	struct worker *best = pool->workers[0];

	for (unsigned i = 1; i < pool->size; i++)
		if (worker_trusted_conns(pool->workers[i]) < worker_trusted_conns(best))
			best = pool->workers[i];
	return best;
}

/* Workers take turns, but one that has few connections would have to close a busy one. */
static struct worker *
next_to_replace(struct worker_pool *pool)
{
	struct worker *worker = pool->workers[0];

	for (unsigned i = 0; i < pool->size; i++) {
		worker = pool->workers[pool->next_for_replacement++ % pool->size];
		if (worker_trusted_conns(worker) >= MAX_TRUSTED_CONNS / pool->size)
			break;
	}
	return worker;
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	struct worker_pool *pool = context;

	if (!dispatch_is_trusted(pool->service->config, (const union address *)from)) {
		worker_add_conn(pool->workers[0], fd, false);
	} else if (count_trusted_conns(pool) < MAX_TRUSTED_CONNS) {
		worker_add_conn(least_busy(pool), fd, true);
	} else {
		log_ratelimited("closing an idle connection for a new one: there are %d already",
				MAX_TRUSTED_CONNS);
		worker_replace_conn(next_to_replace(pool), fd);
	}
}

struct worker_pool *
worker_pool_start(struct event_base *base, struct service *service, struct pipeline *pipelines,
		  const struct listen_sockets *sockets)
{
	struct worker_pool *pool = NEW(struct worker_pool);

	pool->service = service;
	pthread_mutex_init(&pool->pause.lock, NULL);
	pthread_cond_init(&pool->pause.changed, NULL);
	pool->size = pipelines[0].workers;
	for (unsigned i = 0; i < pool->size; i++)
		pool->workers[i] = worker_start(service, pipelines, i == 0 ? sockets : NULL);
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (sockets->tcp[i] >= 0)
			pool->acceptors[i] =
				acceptor_new(base, sockets->tcp[i], on_connection, pool);
	return pool;
}

bool
worker_pool_is_alive(const struct worker_pool *pool)
{
	for (unsigned i = 0; i < pool->size; i++)
		if (!worker_is_alive(pool->workers[i]))
			return false;
	return true;
}

void
worker_pool_assign_task(struct worker_pool *pool, struct task *task)
{
	worker_assign_task(pool->workers[pool->next_for_task++ % pool->size], task);
}

/* On a worker's thread. */
static void
wait_while_paused(void *argument)
{
	struct worker_pause *pause = argument;

	pthread_mutex_lock(&pause->lock);
	pause->paused_count++;
	pthread_cond_broadcast(&pause->changed);
	while (pause->requested)
		pthread_cond_wait(&pause->changed, &pause->lock);
	pause->paused_count--;
	pthread_cond_broadcast(&pause->changed);
	pthread_mutex_unlock(&pause->lock);
}

static void
set_pause(struct worker_pool *pool, bool requested)
{
	struct worker_pause *pause = &pool->pause;

	pthread_mutex_lock(&pause->lock);
	pause->requested = requested;
	pthread_cond_broadcast(&pause->changed);
	for (unsigned i = 0; requested && i < pool->size; i++)
		worker_call(pool->workers[i], wait_while_paused, pause);
	while (pause->paused_count != (requested ? pool->size : 0))
		pthread_cond_wait(&pause->changed, &pause->lock);
	pthread_mutex_unlock(&pause->lock);
}

void
worker_pool_pause(struct worker_pool *pool)
{
	set_pause(pool, true);
}

void
worker_pool_resume(struct worker_pool *pool)
{
	set_pause(pool, false);
}

void
worker_pool_add_export(struct worker_pool *pool, struct pipeline *pipeline, size_t export)
{
	for (unsigned i = 0; i < pool->size; i++)
		worker_add_export(pool->workers[i], pipeline, export);
}

void
worker_pool_drain(struct worker_pool *pool, int64_t timeout)
{
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (pool->acceptors[i] != NULL)
			acceptor_free(pool->acceptors[i]);
	for (unsigned i = 0; i < pool->size; i++)
		worker_drain(pool->workers[i], timeout);
}

bool
worker_pool_has_stopped(const struct worker_pool *pool)
{
	for (unsigned i = 0; i < pool->size; i++)
		if (!worker_has_stopped(pool->workers[i]))
			return false;
	return true;
}

void
worker_pool_free(struct worker_pool *pool)
{
	for (unsigned i = 0; i < pool->size; i++)
		worker_free(pool->workers[i]);
	pthread_cond_destroy(&pool->pause.changed);
	pthread_mutex_destroy(&pool->pause.lock);
	free(pool);
}
