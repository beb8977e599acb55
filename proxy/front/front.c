#include "proxy/front/front.h"

#include <stdlib.h>

#include "proxy/front/client_conn.h"
#include "proxy/front/delayed_reply.h"
#include "proxy/front/mount_task.h"
#include "proxy/front/nfs_server.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Stages poll for timeouts and for changes of the links, so a busy worker ticks often. */
#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK SECOND

static void
schedule_tick(struct front *front, bool idle)
{
	struct timeval delay = clock_timeval(idle ? IDLE_TICK : BUSY_TICK);

	front->idle = idle;
	evtimer_add(front->tick_timer, &delay);
}

/* Returns true if the worker has work that needs the fast tick, but that no drain waits for. */
static bool
has_background_work(const struct front *front)
{
	for (size_t i = 0; i < front->shared.active->config->export_count; i++)
		if (stages_have_background_calls(front->exports[i].stages))
			return true;
	return front->background_calls > 0 || front->mount_task_count > 0 ||
	       !TAILQ_EMPTY(&front->paused_conns) || !TAILQ_EMPTY(&front->waiting_walks);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct front *front = argument;
	int64_t now = clock_now();
	struct worker_interval interval = { .start = front->ticked_at,
					    .end = now,
					    .paused = !TAILQ_EMPTY(&front->paused_conns),
					    .calls = front->calls_read };
	bool busy;

	(void)fd, (void)what;
	drc_expire(front->shared.drc, front->shared.journal, interval);
	front->calls_read = 0;
	front->ticked_at = now;
	for (size_t i = 0; i < front->shared.active->config->export_count; i++)
		stages_tick(front->exports[i].stages, now);
	nfs_server_resume_waiting(front);
	path_walk_tick(front, now);
	mount_task_tick(front, now);
	drc_poll_waiters(front);
	busy = client_conns_tick(front, now) || front->pending_calls > 0 ||
	       front->drc_waiter_count > 0;
	/* The stages must commit the retained data before the daemon stops. */
	busy |= front->draining && front->shared.budget->retained > 0;
	if (front->draining && !busy)
		event_base_loopbreak(front->base);
	schedule_tick(front, !busy && !has_background_work(front));
}

static void
on_resume(evutil_socket_t fd, short what, void *front)
{
	(void)fd, (void)what;
	nfs_server_resume_waiting(front);
	client_conns_resume(front);
}

void
front_init(struct front *front, const struct front_shared *shared, struct event_base *base)
{
	front->shared = *shared;
	front->base = base;
	front->stats = call_stats_add_worker(shared->stats);
	front->ticked_at = clock_now();
	front->exports = must(calloc(CONFIG_MAX_EXPORTS, sizeof(struct front_export)));
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++) {
		front->exports[i].export = &shared->active->exports[i];
		front->exports[i].share =
			(struct mem_share){ .budget = shared->budget, .export = i };
		admit_queue_init(&front->exports[i].admit_queue);
	}
	TAILQ_INIT(&front->conns);
	TAILQ_INIT(&front->paused_conns);
	TAILQ_INIT(&front->waiting_walks);
	TAILQ_INIT(&front->mount_tasks);
	TAILQ_INIT(&front->drc_waiters);
	TAILQ_INIT(&front->delayed_replies);
	front->resume_event = must(evtimer_new(base, on_resume, front));
	front->tick_timer = must(evtimer_new(base, on_tick, front));
	schedule_tick(front, true);
}

void
front_clear(struct front *front)
{
	client_conns_close_all(front);
	drc_poll_waiters(front); /* drops the waiters, as their connections are closed */
	delayed_replies_flush(front);
	mount_task_tick(front, INT64_MAX);
	path_walk_tick(front, INT64_MAX);
	for (size_t i = 0; i < front->shared.active->config->export_count; i++) {
		stages_destroy(front->exports[i].stages);
		export_index_clear(&front->exports[i].nas_exports);
	}
	nfs_server_cancel_waiting(front);
	event_free(front->resume_event);
	event_free(front->tick_timer);
	free(front->spare_call);
	free(front->exports);
}

void
front_wake(struct front *front)
{
	if (front->idle)
		schedule_tick(front, false);
}

void
front_drain(struct front *front)
{
	front->draining = true;
	delayed_replies_flush(front);
	front_wake(front);
}
