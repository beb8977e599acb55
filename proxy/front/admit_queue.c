#include "proxy/front/admit_queue.h"

void
admit_queue_init(struct admit_queue *queue)
{
	TAILQ_INIT(&queue->ready);
	TAILQ_INIT(&queue->delayed);
	queue->bytes = 0;
}

static bool
contains_xid(const struct waiting_call_list *calls, const struct waiting_call *call)
{
	const struct waiting_call *other;

	TAILQ_FOREACH(other, calls, entry)
		if (other->xid == call->xid && other->conn_serial == call->conn_serial)
			return true;
	return false;
}

bool
admit_queue_accepts(const struct admit_queue *queue, const struct waiting_call *call)
{
	return queue->bytes + call->bytes <= ADMIT_QUEUE_BYTES &&
	       !contains_xid(&queue->ready, call) && !contains_xid(&queue->delayed, call);
}

void
admit_queue_add(struct admit_queue *queue, struct waiting_call *call)
{
	struct waiting_call *earlier;

	queue->bytes += call->bytes;
	if (call->retry_at == 0) {
		TAILQ_INSERT_TAIL(&queue->ready, call, entry);
		return;
	}
	earlier = TAILQ_LAST(&queue->delayed, waiting_call_list);
	while (earlier != NULL && earlier->retry_at > call->retry_at)
		earlier = TAILQ_PREV(earlier, waiting_call_list, entry);
	if (earlier != NULL)
		TAILQ_INSERT_AFTER(&queue->delayed, earlier, call, entry);
	else
		TAILQ_INSERT_HEAD(&queue->delayed, call, entry);
}

struct waiting_call *
admit_queue_first(struct admit_queue *queue, int64_t now)
{
	struct waiting_call *call;

	while ((call = TAILQ_FIRST(&queue->delayed)) != NULL && call->retry_at <= now) {
		TAILQ_REMOVE(&queue->delayed, call, entry);
		TAILQ_INSERT_TAIL(&queue->ready, call, entry);
	}
	return TAILQ_FIRST(&queue->ready);
}

void
admit_queue_remove_first(struct admit_queue *queue)
{
	struct waiting_call *call = TAILQ_FIRST(&queue->ready);

	TAILQ_REMOVE(&queue->ready, call, entry);
	queue->bytes -= call->bytes;
}

bool
admit_queue_has_ready(const struct admit_queue *queue)
{
	return !TAILQ_EMPTY(&queue->ready);
}
