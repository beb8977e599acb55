#include "proxy/blocks/access_batch.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

#define BUCKETS 256

/*
 * This many ACCESS calls may be in flight for one file and user. With a limit of one, most READs
 * would wait for the call in flight and then for their own.
 */
#define MAX_IN_FLIGHT 8

/* The READs in a batch share one ACCESS. */
struct access_batch {
	LIST_ENTRY(access_batch) in_bucket;
	TAILQ_ENTRY(access_batch) in_queue; /* in `unsent`, until the ACCESS is sent */
	struct access_batch_stage *batcher;
	struct request_queue reads; /* never empty */
	bool sent;
};

TAILQ_HEAD(access_batch_queue, access_batch);
LIST_HEAD(access_batch_list, access_batch);

struct access_batch_stage {
	struct stage stage;
	struct event *send_event; /* runs after the current burst of READs has been queued */
	struct access_batch_queue unsent;
	struct access_batch_list buckets[BUCKETS];
};

static struct access_batch_list *
bucket_of(struct access_batch_stage *batcher, const struct call *call)
{
	return &batcher->buckets[handle_hash(&call->args.handle) % BUCKETS];
}

static bool
batch_matches(const struct access_batch *batch, const struct request *read)
{
	const struct request *first = TAILQ_FIRST(&batch->reads);

	return handle_equal(&first->call.args.handle, &read->call.args.handle) &&
	       credential_hash(&first->call.caller) == credential_hash(&read->call.caller) &&
	       first->origin.purpose == read->origin.purpose;
}

/* Completes the batch's READs, and frees it. `access` is NULL if the daemon is stopping. */
static void
complete_batch(struct access_batch *batch, const struct request *access)
{
	struct request *read;

	LIST_REMOVE(batch, in_bucket);
	while ((read = TAILQ_FIRST(&batch->reads)) != NULL) {
		TAILQ_REMOVE(&batch->reads, read, entry);
		if (access == NULL)
			request_complete(read, OUTCOME_STOPPED);
		else if (request_propagate_jukebox(access, read))
			request_complete(read, OUTCOME_REPLIED);
		else if (read->origin.purpose == PURPOSE_CLIENT)
			request_complete_with_status(read, NFS3_OK);
		else
			request_complete_with_status(read, reply_status(&access->reply));
	}
	free(batch);
}

static void
on_access_reply(struct request *access, void *context)
{
	struct access_batch *batch = context;

	if (!TAILQ_EMPTY(&batch->batcher->unsent))
		event_active(batch->batcher->send_event, EV_TIMEOUT, 0);
	complete_batch(batch, access->outcome == OUTCOME_REPLIED ? access : NULL);
	request_free(access);
}

static unsigned
count_in_flight(struct access_batch_stage *batcher, const struct request *read)
{
	const struct access_batch *batch;
	unsigned count = 0;

	LIST_FOREACH(batch, bucket_of(batcher, &read->call), in_bucket)
		count += batch->sent && batch_matches(batch, read);
	return count;
}

/* Sends the ACCESS of each unsent batch, except where MAX_IN_FLIGHT has been reached. */
static void
send_batches(evutil_socket_t fd, short what, void *argument)
{
	struct access_batch_stage *batcher = argument;
	struct access_batch_queue queue = TAILQ_HEAD_INITIALIZER(queue);
	struct access_batch *batch;

	(void)fd, (void)what;
	TAILQ_CONCAT(&queue, &batcher->unsent, in_queue);
	while ((batch = TAILQ_FIRST(&queue)) != NULL) {
		const struct request *first = TAILQ_FIRST(&batch->reads);

		TAILQ_REMOVE(&queue, batch, in_queue);
		batch->sent = count_in_flight(batcher, first) < MAX_IN_FLIGHT;
		if (batch->sent)
			request_send_access(first, batcher->stage.next, on_access_reply, batch);
		else
			TAILQ_INSERT_TAIL(&batcher->unsent, batch, in_queue);
	}
}

static void
submit(struct stage *base, struct request *read)
{
	struct access_batch_stage *batcher = CONTAINER_OF(base, struct access_batch_stage, stage);
	struct access_batch_list *bucket = bucket_of(batcher, &read->call);
	struct access_batch *batch;

	LIST_FOREACH(batch, bucket, in_bucket)
		if (!batch->sent && batch_matches(batch, read))
			break;
	if (batch == NULL) {
		batch = NEW(struct access_batch);
		batch->batcher = batcher;
		TAILQ_INIT(&batch->reads);
		LIST_INSERT_HEAD(bucket, batch, in_bucket);
		TAILQ_INSERT_TAIL(&batcher->unsent, batch, in_queue);
		event_active(batcher->send_event, EV_TIMEOUT, 0);
	}
	TAILQ_INSERT_TAIL(&batch->reads, read, entry);
}

static void
destroy(struct stage *base)
{
	struct access_batch_stage *batcher = CONTAINER_OF(base, struct access_batch_stage, stage);
	struct access_batch *batch, *next;

	for (batch = TAILQ_FIRST(&batcher->unsent); batch != NULL; batch = next) {
		next = TAILQ_NEXT(batch, in_queue);
		complete_batch(batch, NULL);
	}
	event_free(batcher->send_event);
	free(batcher);
}

struct stage *
access_batch_stage_new(struct event_base *base, struct stage *below)
{
	struct access_batch_stage *batcher = NEW(struct access_batch_stage);

	batcher->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = below };
	batcher->send_event = must(evtimer_new(base, send_batches, batcher));
	TAILQ_INIT(&batcher->unsent);
	return &batcher->stage;
}
