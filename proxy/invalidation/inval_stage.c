#include "proxy/invalidation/inval_stage.h"

#include <stdlib.h>

#include "proxy/core/footprint.h"
#include "proxy/invalidation/change_history_feed.h"
#include "proxy/invalidation/inval_effects.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/*
 * The NAS may execute a mutation long before its reply arrives. So the events of a slow mutation
 * are also queued at this interval while it is in flight.
 */
#define INTERIM_INTERVAL (250 * MILLISECOND)

/* A mutation in flight. */
struct inval_mutation {
	struct inval_stage *stage;
	struct request *request;

	TAILQ_ENTRY(inval_mutation) entry;
	int64_t sent_at, due;

	/* The remaining fields are protected by shared->lock. */
	LIST_ENTRY(inval_mutation) named_entry;
	uint64_t added_name, removed_name; /* from footprint_hash_name() */
	bool name_raced;
};

/* A call in flight that changes nothing. */
struct inval_query {
	struct inval_shared *shared;
	int64_t sent_at;
};

struct inval_stage {
	struct stage stage;
	struct inval_shared *shared;
	TAILQ_HEAD(, inval_mutation) mutations; /* in flight, ordered by `due` */
};

void
inval_shared_init(struct inval_shared *shared, struct ctime_range unchecked)
{
	*shared = (struct inval_shared){ .backlog = backlog_new(),
					 .watch = lease_watch_new(unchecked, clock_now()) };
	shared->history = change_history_new(shared->watch);
	pthread_mutex_init(&shared->lock, NULL);
}

void
inval_shared_clear(struct inval_shared *shared)
{
	pthread_mutex_destroy(&shared->lock);
	backlog_free(shared->backlog);
	lease_watch_free(shared->watch);
	change_history_free(shared->history);
}

static bool
has_name(const struct inval_mutation *mutation, uint64_t name)
{
	return name != 0 && (mutation->added_name == name || mutation->removed_name == name);
}

/*
 * Marks mutations that are in flight on the same name at once. The name may then no longer refer to
 * the object that either of them looked up.
 */
static void
register_names(struct inval_shared *shared, struct inval_mutation *mutation)
{
	struct changes changes = changes_of(&mutation->request->call);
	struct inval_mutation *other;

	mutation->added_name = footprint_hash_name(changes.added_name);
	mutation->removed_name = footprint_hash_name(changes.removed_name);
	if (mutation->added_name == 0 && mutation->removed_name == 0)
		return;
	pthread_mutex_lock(&shared->lock);
	LIST_FOREACH(other, &shared->named_mutations, named_entry)
		if (has_name(other, mutation->added_name) ||
		    has_name(other, mutation->removed_name))
			mutation->name_raced = other->name_raced = true;
	LIST_INSERT_HEAD(&shared->named_mutations, mutation, named_entry);
	pthread_mutex_unlock(&shared->lock);
}

static void
unregister_names(struct inval_shared *shared, struct inval_mutation *mutation)
{
	if (mutation->added_name == 0 && mutation->removed_name == 0)
		return;
	pthread_mutex_lock(&shared->lock);
	LIST_REMOVE(mutation, named_entry);
	pthread_mutex_unlock(&shared->lock);
}

/* Pass a `reply` only after unregister_names(), because `name_raced` is read without the lock. */
static void
queue_events(const struct inval_mutation *mutation, struct reply *reply)
{
	struct request *request = mutation->request;
	struct inval_shared *shared = mutation->stage->shared;
	struct inval_effects effects = inval_effects_of(&(struct inval_mutation_result){
		&request->call, reply, request->mutation.name_handles, request->mutation.in_doubt,
		reply != NULL && mutation->name_raced, request->mutation.only_guarded,
		mutation->sent_at });

	for (size_t i = 0; i < effects.count; i++) {
		const struct inval_event *event = &effects.events[i];

		if (event->created_at != 0 && !backlog_has_room(shared->backlog))
			continue;
		backlog_add(shared->backlog, event);
		change_history_note_own(shared->history, event, clock_now());
	}
}

static void
watch_reply(struct inval_shared *shared, struct request *request, int64_t sent_at)
{
	if (request->outcome == OUTCOME_REPLIED)
		lease_watch_note_reply(shared->watch, &request->call, &request->reply, sent_at,
				       clock_now());
}

static void
schedule_interim(struct inval_mutation *mutation, int64_t now)
{
	mutation->due = now + INTERIM_INTERVAL;
	TAILQ_INSERT_TAIL(&mutation->stage->mutations, mutation, entry);
}

static void
on_mutation_reply(struct request *request, void *context)
{
	struct inval_mutation *mutation = context;

	TAILQ_REMOVE(&mutation->stage->mutations, mutation, entry);
	unregister_names(mutation->stage->shared, mutation);
	queue_events(mutation, request->outcome == OUTCOME_REPLIED ? &request->reply : NULL);
	watch_reply(mutation->stage->shared, request, mutation->sent_at);
	free(mutation);
	request_complete(request, request->outcome);
}

static void
send_mutation(struct inval_stage *stage, struct request *request)
{
	struct inval_mutation *mutation = NEW(struct inval_mutation);

	mutation->stage = stage;
	mutation->request = request;
	request_want_name_handles(request);
	register_names(stage->shared, mutation);
	mutation->sent_at = clock_now();
	schedule_interim(mutation, mutation->sent_at);
	request_submit(request, stage->stage.next, on_mutation_reply, mutation);
}

static void
on_query_reply(struct request *request, void *context)
{
	struct inval_query *query = context;

	watch_reply(query->shared, request, query->sent_at);
	free(query);
	request_complete(request, request->outcome);
}

static void
send_query(struct inval_stage *stage, struct request *request)
{
	struct inval_query *query = NEW(struct inval_query);

	*query = (struct inval_query){ stage->shared, clock_now() };
	request_submit(request, stage->stage.next, on_query_reply, query);
}

static void
submit(struct stage *base, struct request *request)
{
	struct inval_stage *stage = CONTAINER_OF(base, struct inval_stage, stage);

	/*
	 * COMMIT counts as a mutation, because a NAS may show a write on its other nodes, or in the
	 * file's times, only once the write is committed.
	 */
	if (proc_mutates(request->call.proc) || request->call.proc->id == NFS3_COMMIT) {
		send_mutation(stage, request);
		return;
	}
	if (request->bypass_cache && request->call.proc->id == NFS3_LOOKUP &&
	    stage->shared->refreshes > 0) {
		struct inval_event event =
			inval_event_make(INVAL_CHECK, &request->call.args.handle);

		backlog_add(stage->shared->backlog, &event);
	}
	send_query(stage, request);
}

static void
tick(struct stage *base, int64_t now)
{
	struct inval_stage *stage = CONTAINER_OF(base, struct inval_stage, stage);
	struct inval_mutation *mutation;

	while ((mutation = TAILQ_FIRST(&stage->mutations)) != NULL && mutation->due <= now) {
		TAILQ_REMOVE(&stage->mutations, mutation, entry);
		queue_events(mutation, NULL);
		schedule_interim(mutation, now);
	}
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct inval_stage, stage));
}

struct stage *
inval_stage_new(struct inval_shared *shared, struct stage *next)
{
	struct inval_stage *stage = NEW(struct inval_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->shared = shared;
	TAILQ_INIT(&stage->mutations);
	return &stage->stage;
}
