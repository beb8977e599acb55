#include "proxy/blocks/checks.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

#define BUCKETS 256

/* Of one file and user. With a single one, most READs would wait for two round trips. */
#define MAX_IN_FLIGHT 8

struct check {
	LIST_ENTRY(check) in_bucket;
	TAILQ_ENTRY(check) in_queue; /* until it is sent */
	struct checks *checks;
	struct request_queue reads; /* never empty */
	bool sent;
};

TAILQ_HEAD(check_queue, check);
LIST_HEAD(bucket, check);

struct checks {
	struct stage stage;
	struct event *send; /* runs once the READs that came together have all been queued */
	struct check_queue unsent;
	struct bucket buckets[BUCKETS];
};

static struct bucket *
bucket_of(struct checks *checks, const struct call *call)
{
	return &checks->buckets[handle_hash(&call->args.handle) % BUCKETS];
}

static bool
is_for(const struct check *check, const struct call *call)
{
	const struct call *own = &TAILQ_FIRST(&check->reads)->call;

	return handle_equal(&own->args.handle, &call->args.handle) &&
	       credential_hash(&own->caller) == credential_hash(&call->caller);
}

/* `access` is NULL if the daemon is stopping. */
static void
finish(struct check *check, const struct request *access)
{
	struct request *read;

	LIST_REMOVE(check, in_bucket);
	while ((read = TAILQ_FIRST(&check->reads)) != NULL) {
		TAILQ_REMOVE(&check->reads, read, entry);
		if (access == NULL)
			request_complete(read, OUTCOME_STOPPED);
		else if (request_propagate_jukebox(access, read))
			request_complete(read, OUTCOME_REPLIED);
		else
			request_complete_with_status(read, NFS3_OK);
	}
	free(check);
}

static void
on_reply(struct request *access, void *context)
{
	struct check *check = context;

	if (!TAILQ_EMPTY(&check->checks->unsent))
		event_active(check->checks->send, EV_TIMEOUT, 0);
	finish(check, access->outcome == OUTCOME_REPLIED ? access : NULL);
	request_free(access);
}

static unsigned
count_in_flight(struct checks *checks, const struct call *call)
{
	const struct check *check;
	unsigned count = 0;

	LIST_FOREACH(check, bucket_of(checks, call), in_bucket)
		count += check->sent && is_for(check, call);
	return count;
}

static void
send_checks(evutil_socket_t fd, short what, void *argument)
{
	struct checks *checks = argument;
	struct check_queue queue = TAILQ_HEAD_INITIALIZER(queue);
	struct check *check;

	(void)fd, (void)what;
	TAILQ_CONCAT(&queue, &checks->unsent, in_queue);
	while ((check = TAILQ_FIRST(&queue)) != NULL) {
		const struct request *first = TAILQ_FIRST(&check->reads);

		TAILQ_REMOVE(&queue, check, in_queue);
		check->sent = count_in_flight(checks, &first->call) < MAX_IN_FLIGHT;
		if (check->sent)
			request_send_access(first, checks->stage.next, on_reply, check);
		else
			TAILQ_INSERT_TAIL(&checks->unsent, check, in_queue);
	}
}

static void
submit(struct stage *base, struct request *read)
{
	struct checks *checks = CONTAINER_OF(base, struct checks, stage);
	struct bucket *bucket = bucket_of(checks, &read->call);
	struct check *check;

	LIST_FOREACH(check, bucket, in_bucket)
		if (!check->sent && is_for(check, &read->call))
			break;
	if (check == NULL) {
		check = NEW(struct check);
		check->checks = checks;
		TAILQ_INIT(&check->reads);
		LIST_INSERT_HEAD(bucket, check, in_bucket);
		TAILQ_INSERT_TAIL(&checks->unsent, check, in_queue);
		event_active(checks->send, EV_TIMEOUT, 0);
	}
	TAILQ_INSERT_TAIL(&check->reads, read, entry);
}

static void
destroy(struct stage *base)
{
	struct checks *checks = CONTAINER_OF(base, struct checks, stage);
	struct check *check, *next;

	for (check = TAILQ_FIRST(&checks->unsent); check != NULL; check = next) {
		next = TAILQ_NEXT(check, in_queue);
		finish(check, NULL);
	}
	event_free(checks->send);
	free(checks);
}

struct stage *
checks_stage_new(struct event_base *base, struct stage *below)
{
	struct checks *checks = NEW(struct checks);

	checks->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = below };
	checks->send = must(evtimer_new(base, send_checks, checks));
	TAILQ_INIT(&checks->unsent);
	return &checks->stage;
}
