#include "proxy/front/wait_queue.h"

void
wait_queue_init(struct wait_queue *queue)
{
	TAILQ_INIT(&queue->ready);
	TAILQ_INIT(&queue->delayed);
	queue->bytes = 0;
}

static bool
has_copy(const struct waiting_calls *calls, const struct waiting_call *call)
{
	const struct waiting_call *other;

	TAILQ_FOREACH(other, calls, entry)
		if (other->xid == call->xid && other->connection == call->connection)
			return true;
	return false;
}

bool
wait_queue_accepts(const struct wait_queue *queue, const struct waiting_call *call)
{
	return queue->bytes + call->bytes <= WAIT_QUEUE_BYTES && !has_copy(&queue->ready, call) &&
	       !has_copy(&queue->delayed, call);
}

void
wait_queue_add(struct wait_queue *queue, struct waiting_call *call)
{
	struct waiting_call *earlier;

	queue->bytes += call->bytes;
	if (call->retry_at == 0) {
		TAILQ_INSERT_TAIL(&queue->ready, call, entry);
		return;
	}
	TAILQ_FOREACH_REVERSE(earlier, &queue->delayed, waiting_calls, entry)
	if (earlier->retry_at <= call->retry_at)
		break;
	if (earlier != NULL)
		TAILQ_INSERT_AFTER(&queue->delayed, earlier, call, entry);
	else
		TAILQ_INSERT_HEAD(&queue->delayed, call, entry);
}

struct waiting_call *
wait_queue_first(struct wait_queue *queue, int64_t now)
{
	struct waiting_call *call;

	while ((call = TAILQ_FIRST(&queue->delayed)) != NULL && call->retry_at <= now) {
		TAILQ_REMOVE(&queue->delayed, call, entry);
		TAILQ_INSERT_TAIL(&queue->ready, call, entry);
	}
	return TAILQ_FIRST(&queue->ready);
}

void
wait_queue_remove_first(struct wait_queue *queue)
{
	struct waiting_call *call = TAILQ_FIRST(&queue->ready);

	TAILQ_REMOVE(&queue->ready, call, entry);
	queue->bytes -= call->bytes;
}

bool
wait_queue_needs_room(const struct wait_queue *queue)
{
	return !TAILQ_EMPTY(&queue->ready);
}
