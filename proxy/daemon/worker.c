#include "proxy/daemon/worker.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/base/thread.h"
#include "proxy/cluster/cluster.h"
#include "proxy/front/client.h"
#include "proxy/front/datagrams.h"
#include "proxy/tasks/prefetch.h"
#include "proxy/tasks/run.h"
#include "proxy/trace/tracer.h"

/* An idle worker ticks once a second. */
#define MAX_SILENCE (10 * SECOND)

struct worker {
	pthread_t thread;
	struct mailbox *mailbox;
	struct front front;
	struct event *datagrams[PORTS_FAMILIES];
	struct run_list runs;
	struct prefetches prefetches;
	struct prefetcher prefetcher;
	struct timeval drain_limit;
	atomic_bool ended;
};

struct adoption {
	struct worker *worker;
	int fd;
	bool trusted, replaces;
};

struct assignment {
	struct worker *worker;
	struct task *task;
};

static void *
run(void *argument)
{
	struct worker *worker = argument;

	event_base_dispatch(worker->front.base);
	worker->ended = true;
	return NULL;
}

void
worker_open_gate(struct worker *worker, struct pipeline *pipeline, size_t export)
{
	worker->front.gates[export].stages =
		pipeline_build(pipeline, worker->front.base, worker->prefetcher);
}

void
worker_call(struct worker *worker, void (*function)(void *), void *argument)
{
	mailbox_post(worker->mailbox, function, argument);
}

struct worker *
worker_start(struct service *service, struct pipeline *pipelines, const struct ports *ports)
{
	struct worker *worker = NEW(struct worker);
	struct event_base *base = must(event_base_new());
	struct front *front = &worker->front;

	worker->prefetcher = prefetches_init(&worker->prefetches, front);
	worker->mailbox = mailbox_new(base);
	front_init(front, service, base);
	for (size_t i = 0; i < service->config->export_count; i++)
		worker_open_gate(worker, &pipelines[i], i);
	for (int i = 0; ports != NULL && i < PORTS_FAMILIES; i++)
		if (ports->datagram[i] >= 0)
			worker->datagrams[i] = datagrams_serve(front, ports->datagram[i]);
	front->tap = tracer_add_tap(service->tracer);
	worker->thread = thread_start("worker", run, worker);
	return worker;
}

static void
adopt(void *argument)
{
	struct adoption *adoption = argument;

	if (adoption->replaces)
		clients_close_idlest(&adoption->worker->front);
	client_open(&adoption->worker->front, adoption->fd, adoption->trusted);
	free(adoption);
}

static void
post_adoption(struct worker *worker, int fd, bool trusted, bool replaces)
{
	struct adoption *adoption = NEW(struct adoption);

	*adoption = (struct adoption){ worker, fd, trusted, replaces };
	worker->front.trusted_clients += trusted;
	mailbox_post(worker->mailbox, adopt, adoption);
}

void
worker_adopt(struct worker *worker, int fd, bool trusted)
{
	post_adoption(worker, fd, trusted, false);
}

void
worker_adopt_instead(struct worker *worker, int fd)
{
	post_adoption(worker, fd, true, true);
}

unsigned
worker_trusted_clients(const struct worker *worker)
{
	return worker->front.trusted_clients;
}

bool
worker_alive(const struct worker *worker)
{
	return worker->ended || clock_now() - worker->front.ticked_at < MAX_SILENCE;
}

static void
start_task(void *argument)
{
	struct assignment *assignment = argument;

	run_start(&assignment->worker->runs, &assignment->worker->front, assignment->task);
	free(assignment);
}

void
worker_assign(struct worker *worker, struct task *task)
{
	struct assignment *assignment = NEW(struct assignment);

	*assignment = (struct assignment){ worker, task };
	mailbox_post(worker->mailbox, start_task, assignment);
}

static void
drain(void *argument)
{
	struct worker *worker = argument;

	front_drain(&worker->front);
	event_base_loopexit(worker->front.base, &worker->drain_limit);
}

void
worker_drain(struct worker *worker, int64_t limit)
{
	worker->drain_limit = clock_timeval(limit);
	mailbox_post(worker->mailbox, drain, worker);
}

bool
worker_ended(const struct worker *worker)
{
	return worker->ended;
}

void
worker_free(struct worker *worker)
{
	struct event_base *base = worker->front.base;

	pthread_join(worker->thread, NULL);
	mailbox_free(worker->mailbox);
	for (int i = 0; i < PORTS_FAMILIES; i++)
		if (worker->datagrams[i] != NULL)
			event_free(worker->datagrams[i]);
	cluster_leave(worker->front.service->cluster, base);
	front_clear(&worker->front);
	runs_end(&worker->runs);
	prefetches_end(&worker->prefetches);
	event_base_free(base);
	free(worker);
}
