#include "proxy/daemon/worker_pool.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/cluster/cluster.h"
#include "proxy/front/client_conn.h"
#include "proxy/front/dispatch.h"
#include "proxy/lib/acceptor.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"
#include "proxy/tasks/prefetch.h"
#include "proxy/tasks/task_run.h"
#include "proxy/trace/tracer.h"

/* `threads = auto` gives one worker for each CPU, up to this many. */
#define MAX_AUTO_WORKERS 8

/*
 * The kernel opens at most 16 connections to one server. Each connection takes memory outside
 * `buffers`.
 */
#define MAX_TRUSTED_CONNS 256

/* An idle worker ticks once a second, so one that has not ticked for this long is stuck. */
#define STALL_TIMEOUT (10 * SECOND)

struct worker {
	pthread_t thread;
	struct mailbox *mailbox;
	struct conn_pool *conn_pool;
	struct front front;
	struct cluster *cluster; /* or NULL */
	struct event *udp_events[LISTEN_FAMILIES];
	struct task_run_list runs;
	struct prefetch_list prefetches;
	struct prefetcher prefetcher;
	struct timeval drain_timeout;
	atomic_bool stopped;
};

/*
 * This carries a new connection to a worker. With replace_idle, the worker first closes its most
 * idle one.
 */
struct conn_handoff {
	struct worker *worker;
	int fd;
	bool trusted, replace_idle;
};

struct task_handoff {
	struct worker *worker;
	struct task *task;
};

struct worker_pause {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	unsigned paused_count;
	bool requested;
};

struct worker_pool {
	const struct active_config *active;
	struct worker_pause pause;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	struct worker *workers[CONFIG_MAX_THREADS];
	unsigned size;
	unsigned next_for_task;        /* round-robin position of worker_pool_assign_task() */
	unsigned next_for_replacement; /* round-robin position of next_to_replace() */
};

static void *
worker_main(void *argument)
{
	struct worker *worker = argument;

	event_base_dispatch(worker->front.base);
	worker->stopped = true;
	return NULL;
}

static void
worker_add_export(struct worker *worker, struct pipeline *pipeline, size_t export)
{
	worker->front.exports[export].stages =
		pipeline_build(pipeline, worker->front.base, worker->mailbox, worker->conn_pool,
			       worker->prefetcher);
}

/* Unless `sockets` is NULL, this worker also serves their UDP sockets. */
static struct worker *
worker_start(const struct worker_params *params, const struct listen_sockets *sockets)
{
	struct worker *worker = NEW(struct worker);
	struct event_base *base = must(event_base_new());
	struct front *front = &worker->front;

	worker->prefetcher = prefetch_list_init(&worker->prefetches, front, params->task_env);
	worker->mailbox = mailbox_new(base);
	worker->conn_pool = conn_pool_new(base, params->count);
	worker->cluster = params->task_env->cluster;
	front_init(front, &params->front, base);
	for (size_t i = 0; i < params->front.active->config->export_count; i++)
		worker_add_export(worker, &params->pipelines[i], i);
	for (int i = 0; sockets != NULL && i < LISTEN_FAMILIES; i++)
		if (sockets->udp[i] >= 0)
			worker->udp_events[i] = dispatch_udp_socket(front, sockets->udp[i]);
	front->trace_ring = tracer_add_ring(params->tracer);
	worker->thread = thread_start("worker", worker_main, worker);
	return worker;
}

static void
receive_conn(void *argument)
{
	struct conn_handoff *handoff = argument;

	if (handoff->replace_idle)
		client_conns_close_most_idle(&handoff->worker->front);
	client_conn_open(&handoff->worker->front, handoff->fd, handoff->trusted);
	free(handoff);
}

static void
post_conn(struct worker *worker, int fd, bool trusted, bool replace_idle)
{
	struct conn_handoff *handoff = NEW(struct conn_handoff);

	*handoff = (struct conn_handoff){ worker, fd, trusted, replace_idle };
	worker->front.trusted_conns += trusted;
	mailbox_post(worker->mailbox, receive_conn, handoff);
}

static void
start_task(void *argument)
{
	struct task_handoff *handoff = argument;

	task_run_start(&handoff->worker->runs, &handoff->worker->front, handoff->task);
	free(handoff);
}

static void
start_drain(void *argument)
{
	struct worker *worker = argument;

	front_drain(&worker->front);
	event_base_loopexit(worker->front.base, &worker->drain_timeout);
}

/* Runs the messages that came too late, so that worker_free() can end the tasks and connections. */
static void
worker_join(struct worker *worker)
{
	pthread_join(worker->thread, NULL);
	mailbox_wait(worker->mailbox, 0);
}

static void
worker_free(struct worker *worker)
{
	struct event_base *base = worker->front.base;

	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (worker->udp_events[i] != NULL)
			event_free(worker->udp_events[i]);
	cluster_stop_client(worker->cluster, base);
	front_clear(&worker->front);
	conn_pool_free(worker->conn_pool);
	task_run_end_all(&worker->runs);
	prefetch_list_clear(&worker->prefetches);
	mailbox_free(worker->mailbox);
	event_base_free(base);
	free(worker);
}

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
		total += pool->workers[i]->front.trusted_conns;
	return total;
}

static struct worker *
least_busy(const struct worker_pool *pool)
{
	struct worker *best = pool->workers[0];

	for (unsigned i = 1; i < pool->size; i++)
		if (pool->workers[i]->front.trusted_conns < best->front.trusted_conns)
			best = pool->workers[i];
	return best;
}

/*
 * Returns the worker that must close a connection for a new one. Workers take turns, but one with
 * few connections is skipped, because it might have to close a busy one.
 */
static struct worker *
next_to_replace(struct worker_pool *pool)
{
	struct worker *worker = pool->workers[0];

	for (unsigned i = 0; i < pool->size; i++) {
		worker = pool->workers[pool->next_for_replacement++ % pool->size];
		if (worker->front.trusted_conns >= MAX_TRUSTED_CONNS / pool->size)
			break;
	}
	return worker;
}

/*
 * Untrusted connections all go to the first worker, so that its limit on them holds for the whole
 * daemon.
 */
static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	struct worker_pool *pool = context;

	if (!dispatch_is_trusted(pool->active->config, (const union address *)from)) {
		post_conn(pool->workers[0], fd, false, false);
	} else if (count_trusted_conns(pool) < MAX_TRUSTED_CONNS) {
		post_conn(least_busy(pool), fd, true, false);
	} else {
		log_ratelimited(
			"closing an idle connection: the limit of %d client connections is reached",
			MAX_TRUSTED_CONNS);
		post_conn(next_to_replace(pool), fd, true, true);
	}
}

struct worker_pool *
worker_pool_start(struct event_base *base, const struct worker_params *params,
		  const struct listen_sockets *sockets)
{
	struct worker_pool *pool = NEW(struct worker_pool);

	pool->active = params->front.active;
	pthread_mutex_init(&pool->pause.lock, NULL);
	pthread_cond_init(&pool->pause.changed, NULL);
	pool->size = params->count;
	for (unsigned i = 0; i < pool->size; i++)
		pool->workers[i] = worker_start(params, i == 0 ? sockets : NULL);
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (sockets->tcp[i] >= 0)
			pool->acceptors[i] =
				acceptor_new(base, sockets->tcp[i], on_connection, pool);
	return pool;
}

bool
worker_pool_is_alive(const struct worker_pool *pool)
{
	for (unsigned i = 0; i < pool->size; i++) {
		const struct worker *worker = pool->workers[i];

		if (!worker->stopped && clock_now() - worker->front.ticked_at >= STALL_TIMEOUT)
			return false;
	}
	return true;
}

void
worker_pool_assign_task(struct worker_pool *pool, struct task *task)
{
	struct worker *worker = pool->workers[pool->next_for_task++ % pool->size];
	struct task_handoff *handoff = NEW(struct task_handoff);

	*handoff = (struct task_handoff){ worker, task };
	mailbox_post(worker->mailbox, start_task, handoff);
}

/* This runs on each worker's thread. */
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
		mailbox_post(pool->workers[i]->mailbox, wait_while_paused, pause);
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
	for (unsigned i = 0; i < pool->size; i++) {
		struct worker *worker = pool->workers[i];

		worker->drain_timeout = clock_timeval(timeout);
		mailbox_post(worker->mailbox, start_drain, worker);
	}
}

bool
worker_pool_has_stopped(const struct worker_pool *pool)
{
	for (unsigned i = 0; i < pool->size; i++)
		if (!pool->workers[i]->stopped)
			return false;
	return true;
}

void
worker_pool_free(struct worker_pool *pool)
{
	/* Freeing one worker wakes requests on the others, and those must no longer be sent. */
	for (unsigned i = 0; i < pool->size; i++)
		worker_join(pool->workers[i]);
	for (unsigned i = 0; i < pool->size; i++)
		worker_free(pool->workers[i]);
	pthread_cond_destroy(&pool->pause.changed);
	pthread_mutex_destroy(&pool->pause.lock);
	free(pool);
}
