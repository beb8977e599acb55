#include "proxy/tasks/prefetch.h"

#include <stdlib.h>

#include "proxy/blocks/prefetch_detect.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/crawl.h"

#define MAX_PREFETCHES 4

/* A prefetch polls for new credit, because nothing signals that the readers have caught up. */
#define POLL_INTERVAL (10 * MILLISECOND)

struct prefetch {
	LIST_ENTRY(prefetch) entry;
	struct prefetch_list *list;
	struct task task;
	struct task_target target;
	struct crawl *crawl;
	struct event *wake, *tick;
};

static void
end_prefetch(struct prefetch *prefetch)
{
	LIST_REMOVE(prefetch, entry);
	prefetch->list->count--;
	crawl_free(prefetch->crawl);
	prefetch_detect_end(prefetch->task.prefetch_dir);
	event_free(prefetch->wake);
	event_free(prefetch->tick);
	free(prefetch);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct prefetch *prefetch = argument;

	(void)fd, (void)what;
	if (prefetch->list->front->draining)
		return;
	crawl_advance(prefetch->crawl, clock_now());
	if (crawl_finished(prefetch->crawl))
		end_prefetch(prefetch);
}

/* The blocks stage calls this in the middle of a reply, so the first call is left to the timer. */
static bool
start_prefetch(void *context, const struct export *export, const struct handle *dir,
	       const struct credential *caller, struct prefetch_dir *prefetch_dir)
{
	struct prefetch_list *list = context;
	struct front *front = list->front;
	struct timeval tick = clock_timeval(POLL_INTERVAL);
	struct prefetch *prefetch;

	if (list->count == MAX_PREFETCHES || front->draining)
		return false;
	prefetch = NEW(struct prefetch);
	prefetch->list = list;
	prefetch->task.env = list->env;
	prefetch->task.caller = *caller;
	prefetch->task.prefetch_dir = prefetch_dir;
	prefetch->target =
		(struct task_target){ .task = &prefetch->task,
				      .export = (size_t)(export - front->shared.active->exports),
				      .handle = *dir,
				      .type = NF3DIR };
	prefetch->wake = must(evtimer_new(front->base, on_timer, prefetch));
	prefetch->tick = must(event_new(front->base, -1, EV_PERSIST, on_timer, prefetch));
	prefetch->crawl = crawl_new(front, &prefetch->task, CRAWL_PREFETCH, prefetch->wake);
	crawl_add_tree(prefetch->crawl, &prefetch->target);
	LIST_INSERT_HEAD(&list->running, prefetch, entry);
	list->count++;
	event_add(prefetch->tick, &tick);
	evtimer_add(prefetch->wake, &(struct timeval){ 0 });
	return true;
}

struct prefetcher
prefetch_list_init(struct prefetch_list *list, struct front *front, const struct task_env *env)
{
	*list = (struct prefetch_list){ .front = front, .env = env };
	return (struct prefetcher){ start_prefetch, list };
}

void
prefetch_list_clear(struct prefetch_list *list)
{
	for (struct prefetch *prefetch = LIST_FIRST(&list->running), *next; prefetch != NULL;
	     prefetch = next) {
		next = LIST_NEXT(prefetch, entry);
		end_prefetch(prefetch);
	}
}
