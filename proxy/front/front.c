#include "proxy/front/front.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/front/client.h"
#include "proxy/front/deferrals.h"
#include "proxy/front/echoes.h"
#include "proxy/front/nfs.h"
#include "proxy/front/resolve.h"

#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK SECOND

static void
schedule_tick(struct front *front, bool dozing)
{
	struct timeval delay = clock_timeval(dozing ? IDLE_TICK : BUSY_TICK);

	front->dozing = dozing;
	evtimer_add(front->tick, &delay);
}

static void
report_interval(struct front *front, int64_t now)
{
	struct service *service = front->service;

	expiry_tick(&service->expiry, service->duplicates, service->journal,
		    (struct worker_interval){ .start = front->ticked_at,
					      .end = now,
					      .paused = !TAILQ_EMPTY(&front->paused),
					      .calls = front->calls_read });
	front->calls_read = 0;
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct front *front = argument;
	int64_t now = clock_now();
	bool busy;

	(void)fd, (void)what;
	report_interval(front, now);
	front->ticked_at = now;
	for (size_t i = 0; i < front->service->config->export_count; i++)
		stages_tick(front->gates[i].stages, now);
	nfs_resume_waiting(front);
	walks_tick(front, now);
	resolutions_tick(front, now);
	echoes_tick(front);
	busy = clients_tick(front, now) || front->calls > 0 || front->echo_count > 0;
	/* The stages commit what is retained before the daemon stops. */
	busy |= front->draining && front->service->budget.retained > 0;
	if (front->draining && !busy)
		event_base_loopbreak(front->base);
	schedule_tick(front, !busy && front->errands == 0 && TAILQ_EMPTY(&front->paused) &&
				     TAILQ_EMPTY(&front->walks) && front->resolution_count == 0);
}

static void
on_resume(evutil_socket_t fd, short what, void *front)
{
	(void)fd, (void)what;
	nfs_resume_waiting(front);
	clients_resume(front);
}

void
front_init(struct front *front, struct service *service, struct event_base *base)
{
	front->service = service;
	front->base = base;
	front->sheet = figures_add_sheet(&service->figures);
	front->ticked_at = clock_now();
	front->gates = must(calloc(CONFIG_MAX_EXPORTS, sizeof(struct gate)));
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++) {
		front->gates[i].export = &service->exports[i];
		front->gates[i].share = (struct share){ .budget = &service->budget, .export = i };
		wait_queue_init(&front->gates[i].waiting);
	}
	TAILQ_INIT(&front->clients);
	TAILQ_INIT(&front->paused);
	TAILQ_INIT(&front->walks);
	TAILQ_INIT(&front->resolutions);
	TAILQ_INIT(&front->echoes);
	TAILQ_INIT(&front->deferrals);
	front->resume = must(evtimer_new(base, on_resume, front));
	front->tick = must(evtimer_new(base, on_tick, front));
	schedule_tick(front, true);
}

void
front_clear(struct front *front)
{
	clients_close(front);
	echoes_tick(front); /* drops those of closed clients */
	deferrals_flush(front);
	resolutions_cancel(front);
	walks_cancel(front);
	for (size_t i = 0; i < front->service->config->export_count; i++) {
		stages_destroy(front->gates[i].stages);
		reply_clear(&front->gates[i].export_list);
	}
	nfs_cancel_waiting(front);
	event_free(front->resume);
	event_free(front->tick);
	free(front->spare);
	free(front->gates);
}

void
front_wake(struct front *front)
{
	if (front->dozing)
		schedule_tick(front, false);
}

void
front_drain(struct front *front)
{
	front->draining = true;
	deferrals_flush(front);
	front_wake(front);
}
