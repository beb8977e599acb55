#include "proxy/front/delayed_reply.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Each delayed reply takes about 300 bytes, and one of Linux's 65,536 RPC slots per connection. */
#define MAX_DELAYED_REPLIES 16384

struct delayed_reply {
	TAILQ_ENTRY(delayed_reply) entry;
	struct front *front;
	struct rpc_peer peer;
	struct event *timer;
	size_t size;
	char reply[];
};

static void
send_delayed_reply(struct delayed_reply *delayed)
{
	TAILQ_REMOVE(&delayed->front->delayed_replies, delayed, entry);
	delayed->front->delayed_reply_count--;
	rpc_peer_send_reply(&delayed->peer,
			    &(struct encoded_reply){ .head = { delayed->reply, delayed->size } });
	rpc_peer_release(&delayed->peer);
	event_free(delayed->timer);
	free(delayed);
}

static void
on_delay_end(evutil_socket_t fd, short what, void *delayed)
{
	(void)fd, (void)what;
	send_delayed_reply(delayed);
}

bool
delayed_reply_add(struct front *front, const struct rpc_peer *peer, const struct iovec *reply,
		  int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);
	struct delayed_reply *delayed;

	if (front->draining || front->delayed_reply_count == MAX_DELAYED_REPLIES)
		return false;
	delayed = must(malloc(sizeof(*delayed) + reply->iov_len));
	delayed->front = front;
	delayed->peer = *peer;
	delayed->timer = must(evtimer_new(front->base, on_delay_end, delayed));
	delayed->size = reply->iov_len;
	memcpy(delayed->reply, reply->iov_base, reply->iov_len);
	rpc_peer_hold(peer);
	TAILQ_INSERT_TAIL(&front->delayed_replies, delayed, entry);
	front->delayed_reply_count++;
	evtimer_add(delayed->timer, &timeout);
	return true;
}

void
delayed_replies_flush(struct front *front)
{
	struct delayed_reply *delayed, *next;

	for (delayed = TAILQ_FIRST(&front->delayed_replies); delayed != NULL; delayed = next) {
		next = TAILQ_NEXT(delayed, entry);
		send_delayed_reply(delayed);
	}
}
