#include "proxy/daemon/crew.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/acceptor.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/front/dispatch.h"

#define MAX_AUTO_WORKERS 8

/* The kernel makes 16 at most. Each costs memory outside `buffers`. */
#define MAX_TRUSTED_CLIENTS 256

struct pause {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	unsigned resting;
	bool wanted;
};

struct crew {
	const struct service *service;
	struct pause pause;
	struct acceptor *acceptors[PORTS_FAMILIES];
	struct worker *workers[CONFIG_MAX_THREADS];
	unsigned size;
	unsigned assigned; /* tasks so far */
	unsigned replaced; /* the turn of next_to_replace() */
};

unsigned
crew_size(const struct config *config)
{
	cpu_set_t cpus;

	if (config->threads != CONFIG_AUTO)
		return config->threads;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		return MAX_AUTO_WORKERS;
	return MIN((unsigned)CPU_COUNT(&cpus), MAX_AUTO_WORKERS);
}

static unsigned
count_clients(const struct crew *crew)
{
	unsigned total = 0;

	for (unsigned i = 0; i < crew->size; i++)
		total += worker_trusted_clients(crew->workers[i]);
	return total;
}

static struct worker *
least_busy(const struct crew *crew)
{
	struct worker *best = crew->workers[0];

	for (unsigned i = 1; i < crew->size; i++)
		if (worker_trusted_clients(crew->workers[i]) < worker_trusted_clients(best))
			best = crew->workers[i];
	return best;
}

/* Workers take turns, but one that has few connections would have to close a busy one. */
static struct worker *
next_to_replace(struct crew *crew)
{
	struct worker *worker = crew->workers[0];

	for (unsigned i = 0; i < crew->size; i++) {
		worker = crew->workers[crew->replaced++ % crew->size];
		if (worker_trusted_clients(worker) >= MAX_TRUSTED_CLIENTS / crew->size)
			break;
	}
	return worker;
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	struct crew *crew = context;

	if (!dispatch_trusts(crew->service->config, (const union address *)from)) {
		worker_adopt(crew->workers[0], fd, false);
	} else if (count_clients(crew) < MAX_TRUSTED_CLIENTS) {
		worker_adopt(least_busy(crew), fd, true);
	} else {
		log_rarely("closing an idle connection for a new one: there are %d already",
			   MAX_TRUSTED_CLIENTS);
		worker_adopt_instead(next_to_replace(crew), fd);
	}
}

struct crew *
crew_start(struct event_base *base, struct service *service, struct pipeline *pipelines,
	   const struct ports *ports)
{
	struct crew *crew = NEW(struct crew);

	crew->service = service;
	pthread_mutex_init(&crew->pause.lock, NULL);
	pthread_cond_init(&crew->pause.changed, NULL);
	crew->size = pipelines[0].workers;
	for (unsigned i = 0; i < crew->size; i++)
		crew->workers[i] = worker_start(service, pipelines, i == 0 ? ports : NULL);
	for (int i = 0; i < PORTS_FAMILIES; i++)
		if (ports->stream[i] >= 0)
			crew->acceptors[i] =
				acceptor_new(base, ports->stream[i], on_connection, crew);
	return crew;
}

bool
crew_alive(const struct crew *crew)
{
	for (unsigned i = 0; i < crew->size; i++)
		if (!worker_alive(crew->workers[i]))
			return false;
	return true;
}

void
crew_assign(struct crew *crew, struct task *task)
{
	worker_assign(crew->workers[crew->assigned++ % crew->size], task);
}

/* On a worker's thread. */
static void
rest(void *argument)
{
	struct pause *pause = argument;

	pthread_mutex_lock(&pause->lock);
	pause->resting++;
	pthread_cond_broadcast(&pause->changed);
	while (pause->wanted)
		pthread_cond_wait(&pause->changed, &pause->lock);
	pause->resting--;
	pthread_cond_broadcast(&pause->changed);
	pthread_mutex_unlock(&pause->lock);
}

static void
set_pause(struct crew *crew, bool wanted)
{
	struct pause *pause = &crew->pause;

	pthread_mutex_lock(&pause->lock);
	pause->wanted = wanted;
	pthread_cond_broadcast(&pause->changed);
	for (unsigned i = 0; wanted && i < crew->size; i++)
		worker_call(crew->workers[i], rest, pause);
	while (pause->resting != (wanted ? crew->size : 0))
		pthread_cond_wait(&pause->changed, &pause->lock);
	pthread_mutex_unlock(&pause->lock);
}

void
crew_pause(struct crew *crew)
{
	set_pause(crew, true);
}

void
crew_resume(struct crew *crew)
{
	set_pause(crew, false);
}

void
crew_open_gates(struct crew *crew, struct pipeline *pipeline, size_t export)
{
	for (unsigned i = 0; i < crew->size; i++)
		worker_open_gate(crew->workers[i], pipeline, export);
}

void
crew_drain(struct crew *crew, int64_t limit)
{
	for (int i = 0; i < PORTS_FAMILIES; i++)
		if (crew->acceptors[i] != NULL)
			acceptor_free(crew->acceptors[i]);
	for (unsigned i = 0; i < crew->size; i++)
		worker_drain(crew->workers[i], limit);
}

bool
crew_ended(const struct crew *crew)
{
	for (unsigned i = 0; i < crew->size; i++)
		if (!worker_ended(crew->workers[i]))
			return false;
	return true;
}

void
crew_free(struct crew *crew)
{
	for (unsigned i = 0; i < crew->size; i++)
		worker_free(crew->workers[i]);
	pthread_cond_destroy(&crew->pause.changed);
	pthread_mutex_destroy(&crew->pause.lock);
	free(crew);
}
