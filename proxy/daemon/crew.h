/* The workers, and the accepting of connections for them. Main thread. */
#ifndef PROXY_DAEMON_CREW_H
#define PROXY_DAEMON_CREW_H

#include "proxy/daemon/worker.h"

struct crew;

/* The number of workers that the settings ask for. */
unsigned crew_size(const struct config *config);

struct crew *crew_start(struct event_base *base, struct service *service,
			struct pipeline *pipelines, const struct ports *ports);

/* False while some worker has been stuck for 10 s. A NAS that is away makes none stuck. */
bool crew_alive(const struct crew *crew);

/* The workers take turns. */
void crew_assign(struct crew *crew, struct task *task);

/*
 * Returns once each worker rests between two events, so that the main thread may change all that
 * they use. Not for a crew that is draining.
 */
void crew_pause(struct crew *crew);
void crew_resume(struct crew *crew);

/* For a new export, during a pause. */
void crew_open_gates(struct crew *crew, struct pipeline *pipeline, size_t export);

/* Accepts no more, and has the workers finish what is in flight, for `limit` at most. */
void crew_drain(struct crew *crew, int64_t limit);
bool crew_ended(const struct crew *crew);

/* For a crew that is draining. */
void crew_free(struct crew *crew);

#endif
