#include "proxy/tasks/prefetch.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/guess.h"
#include "proxy/tasks/crawl.h"

#define MAX_PREFETCHES 4

/* Nothing tells it that the readers have caught up. */
#define TICK (10 * MILLISECOND)

struct prefetch {
	LIST_ENTRY(prefetch) entry;
	struct prefetches *prefetches;
	struct task task;
	struct target target;
	struct crawl *crawl;
	struct event *wake, *tick;
};

static void
end(struct prefetch *prefetch)
{
	LIST_REMOVE(prefetch, entry);
	prefetch->prefetches->count--;
	crawl_free(prefetch->crawl);
	prefetch_detect_end(prefetch->task.guess);
	event_free(prefetch->wake);
	event_free(prefetch->tick);
	free(prefetch);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct prefetch *prefetch = argument;

	(void)fd, (void)what;
	if (prefetch->prefetches->front->draining)
		return;
	crawl_advance(prefetch->crawl, clock_now());
	if (crawl_finished(prefetch->crawl))
		end(prefetch);
}

/* The stage is in the middle of a reply, so the first call is left to the timer. */
static bool
start(void *context, const struct export *export, const struct handle *directory,
      const struct credential *caller, struct prefetch_dir *guess)
{
	struct prefetches *prefetches = context;
	struct front *front = prefetches->front;
	struct timeval tick = clock_timeval(TICK);
	struct prefetch *prefetch;

	if (prefetches->count == MAX_PREFETCHES || front->draining)
		return false;
	prefetch = NEW(struct prefetch);
	prefetch->prefetches = prefetches;
	prefetch->task.caller = *caller;
	prefetch->task.guess = guess;
	prefetch->target = (struct target){ .task = &prefetch->task,
					    .export = (size_t)(export - front->service->exports),
					    .handle = *directory,
					    .type = NF3DIR };
	prefetch->wake = must(evtimer_new(front->base, on_timer, prefetch));
	prefetch->tick = must(event_new(front->base, -1, EV_PERSIST, on_timer, prefetch));
	prefetch->crawl = crawl_new(front, &prefetch->task, CRAWL_PREFETCH, prefetch->wake);
	crawl_add_tree(prefetch->crawl, &prefetch->target);
	LIST_INSERT_HEAD(&prefetches->running, prefetch, entry);
	prefetches->count++;
	event_add(prefetch->tick, &tick);
	evtimer_add(prefetch->wake, &(struct timeval){ 0 });
	return true;
}

struct prefetcher
prefetches_init(struct prefetches *prefetches, struct front *front)
{
	*prefetches = (struct prefetches){ .front = front };
	return (struct prefetcher){ start, prefetches };
}

void
prefetches_end(struct prefetches *prefetches)
{
	for (struct prefetch *at = LIST_FIRST(&prefetches->running), *next; at != NULL; at = next) {
		next = LIST_NEXT(at, entry);
		end(at);
	}
}
