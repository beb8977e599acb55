/*
 * A worker thread: an event loop with its share of the clients, and its own stages and connections
 * for every export. These functions are for the main thread.
 */
#ifndef PROXY_DAEMON_WORKER_H
#define PROXY_DAEMON_WORKER_H

#include "proxy/daemon/pipeline.h"
#include "proxy/front/front.h"
#include "proxy/front/listen_sockets.h"
#include "proxy/tasks/task.h"

struct worker;

/* There is a pipeline for each export. Unless `ports` is NULL, the worker serves its datagrams. */
struct worker *worker_start(struct service *service, struct pipeline *pipelines,
			    const struct listen_sockets *sockets);

/* Gives it stages for an export. Its thread must not be running, or must be resting. */
void worker_add_export(struct worker *worker, struct pipeline *pipeline, size_t export);

/* Has its thread call the function. */
void worker_call(struct worker *worker, void (*function)(void *), void *argument);

/* Hands over a connection. */
void worker_add_conn(struct worker *worker, int fd, bool trusted);

/* Takes a trusted connection in place of the one that it has had no use for the longest. */
void worker_replace_conn(struct worker *worker, int fd);

unsigned worker_trusted_conns(const struct worker *worker);

/* Whether its event loop has turned lately, or has ended as it was told to. */
bool worker_is_alive(const struct worker *worker);

/* Lends it a task, which comes back by worker_free() at the latest. */
void worker_assign_task(struct worker *worker, struct task *task);

/* Has it finish the calls in flight, for `limit` at most, and end. */
void worker_drain(struct worker *worker, int64_t timeout);
bool worker_has_stopped(const struct worker *worker);

/* Waits for a worker that is draining. */
void worker_free(struct worker *worker);

#endif
