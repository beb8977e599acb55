#include "proxy/daemon/crew.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/acceptor.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/front/dispatch.h"

#define MAX_AUTO_WORKERS 8

/* The kernel makes 16 at most. Each costs memory outside `buffers`. */
#define MAX_TRUSTED_CLIENTS 256

struct crew {
	const struct config *config;
	struct acceptor *acceptors[PORTS_FAMILIES];
	struct worker *workers[CONFIG_MAX_THREADS];
	unsigned size;
	unsigned assigned; /* tasks so far */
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

/* NULL if there are too many clients. */
static struct worker *
least_busy(const struct crew *crew)
{
	struct worker *best = crew->workers[0];
	unsigned total = 0;

	for (unsigned i = 0; i < crew->size; i++) {
		total += worker_trusted_clients(crew->workers[i]);
		if (worker_trusted_clients(crew->workers[i]) < worker_trusted_clients(best))
			best = crew->workers[i];
	}
	return total < MAX_TRUSTED_CLIENTS ? best : NULL;
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	struct crew *crew = context;
	bool trusted = dispatch_trusts(crew->config, (const union address *)from);
	struct worker *worker = trusted ? least_busy(crew) : crew->workers[0];

	if (worker != NULL) {
		worker_adopt(worker, fd, trusted);
	} else {
		log_rarely("refusing a connection: there are %d already", MAX_TRUSTED_CLIENTS);
		close(fd);
	}
}

struct crew *
crew_start(struct event_base *base, struct service *service, struct pipeline *pipelines,
	   const struct ports *ports)
{
	struct crew *crew = NEW(struct crew);

	crew->config = service->config;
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
	free(crew);
}
