#include "proxy/daemon/worker.h"

#include <stdlib.h>

#include "proxy/cluster/cluster.h"
#include "proxy/front/client_conn.h"
#include "proxy/front/dispatch.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"
#include "proxy/tasks/prefetch.h"
#include "proxy/tasks/task_run.h"
#include "proxy/trace/tracer.h"

/* An idle worker ticks once a second. */
#define STALL_TIMEOUT (10 * SECOND)

struct worker {
	pthread_t thread;
	struct mailbox *mailbox;
	struct front front;
	struct event *udp_events[LISTEN_FAMILIES];
	struct task_run_list runs;
	struct prefetch_list prefetches;
	struct prefetcher prefetcher;
	struct timeval drain_timeout;
	atomic_bool stopped;
};

struct conn_handoff {
	struct worker *worker;
	int fd;
	bool trusted, replace_idle;
};

struct task_handoff {
	struct worker *worker;
	struct task *task;
};

static void *
worker_main(void *argument)
{
	struct worker *worker = argument;

	event_base_dispatch(worker->front.base);
	worker->stopped = true;
	return NULL;
}

void
worker_add_export(struct worker *worker, struct pipeline *pipeline, size_t export)
{
	worker->front.exports[export].stages =
		pipeline_build(pipeline, worker->front.base, worker->prefetcher);
}

void
worker_call(struct worker *worker, void (*function)(void *), void *argument)
{
	mailbox_post(worker->mailbox, function, argument);
}

struct worker *
worker_start(struct service *service, struct pipeline *pipelines,
	     const struct listen_sockets *sockets)
{
	struct worker *worker = NEW(struct worker);
	struct event_base *base = must(event_base_new());
	struct front *front = &worker->front;

	worker->prefetcher = prefetch_list_init(&worker->prefetches, front);
	worker->mailbox = mailbox_new(base);
	front_init(front, service, base);
	for (size_t i = 0; i < service->config->export_count; i++)
		worker_add_export(worker, &pipelines[i], i);
	for (int i = 0; sockets != NULL && i < LISTEN_FAMILIES; i++)
		if (sockets->udp[i] >= 0)
			worker->udp_events[i] = dispatch_udp_socket(front, sockets->udp[i]);
	front->trace_ring = tracer_add_ring(service->tracer);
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

void
worker_add_conn(struct worker *worker, int fd, bool trusted)
{
	post_conn(worker, fd, trusted, false);
}

void
worker_replace_conn(struct worker *worker, int fd)
{
	post_conn(worker, fd, true, true);
}

unsigned
worker_trusted_conns(const struct worker *worker)
{
	return worker->front.trusted_conns;
}

bool
worker_is_alive(const struct worker *worker)
{
	return worker->stopped || clock_now() - worker->front.ticked_at < STALL_TIMEOUT;
}

static void
start_task(void *argument)
{
	struct task_handoff *handoff = argument;

	task_run_start(&handoff->worker->runs, &handoff->worker->front, handoff->task);
	free(handoff);
}

void
worker_assign_task(struct worker *worker, struct task *task)
{
	struct task_handoff *handoff = NEW(struct task_handoff);

	*handoff = (struct task_handoff){ worker, task };
	mailbox_post(worker->mailbox, start_task, handoff);
}

static void
start_drain(void *argument)
{
	struct worker *worker = argument;

	front_drain(&worker->front);
	event_base_loopexit(worker->front.base, &worker->drain_timeout);
}

void
worker_drain(struct worker *worker, int64_t timeout)
{
	worker->drain_timeout = clock_timeval(timeout);
	mailbox_post(worker->mailbox, start_drain, worker);
}

bool
worker_has_stopped(const struct worker *worker)
{
	return worker->stopped;
}

void
worker_free(struct worker *worker)
{
	struct event_base *base = worker->front.base;

	pthread_join(worker->thread, NULL);
	mailbox_free(worker->mailbox);
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (worker->udp_events[i] != NULL)
			event_free(worker->udp_events[i]);
	cluster_stop_client(worker->front.service->cluster, base);
	front_clear(&worker->front);
	task_run_end_all(&worker->runs);
	prefetch_list_clear(&worker->prefetches);
	event_base_free(base);
	free(worker);
}
