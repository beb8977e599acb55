#include "proxy/front/deferrals.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

/* Each takes about 300 bytes, and one of the 65,536 slots that Linux has for a connection. */
#define MAX_DEFERRALS 16384

struct deferral {
	TAILQ_ENTRY(deferral) entry;
	struct front *front;
	struct origin origin;
	struct event *timer;
	size_t size;
	char reply[];
};

static void
send_reply(struct deferral *deferral)
{
	TAILQ_REMOVE(&deferral->front->deferrals, deferral, entry);
	deferral->front->deferral_count--;
	origin_answer(&deferral->origin,
		      &(struct answer){ .head = { deferral->reply, deferral->size } });
	origin_release(&deferral->origin);
	event_free(deferral->timer);
	free(deferral);
}

static void
on_due(evutil_socket_t fd, short what, void *deferral)
{
	(void)fd, (void)what;
	send_reply(deferral);
}

bool
deferrals_add(struct front *front, const struct origin *origin, const struct iovec *reply,
	      int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);
	struct deferral *deferral;

	if (front->draining || front->deferral_count == MAX_DEFERRALS)
		return false;
	deferral = must(malloc(sizeof(*deferral) + reply->iov_len));
	deferral->front = front;
	deferral->origin = *origin;
	deferral->timer = must(evtimer_new(front->base, on_due, deferral));
	deferral->size = reply->iov_len;
	memcpy(deferral->reply, reply->iov_base, reply->iov_len);
	origin_hold(origin);
	TAILQ_INSERT_TAIL(&front->deferrals, deferral, entry);
	front->deferral_count++;
	evtimer_add(deferral->timer, &timeout);
	return true;
}

void
deferrals_flush(struct front *front)
{
	struct deferral *deferral, *next;

	for (deferral = TAILQ_FIRST(&front->deferrals); deferral != NULL; deferral = next) {
		next = TAILQ_NEXT(deferral, entry);
		send_reply(deferral);
	}
}
