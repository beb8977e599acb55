#include "proxy/limits/limits.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "nfs/changes.h"
#include "proxy/lib/memory.h"
#include "proxy/limits/scheduler.h"

/*
 * No event says when a rate limiter allows the next call, so a stage with waiting calls polls the
 * scheduler.
 */
#define POLL_INTERVAL MILLISECOND

/* The windows are computed again from the links' measurements this often. */
#define WINDOW_TTL (10 * MILLISECOND)

/*
 * Each link adds to the READ and WRITE windows: two round trips and BULK_QUEUE_TIME of data, and at
 * least BULK_CALLS calls. The second call is there to start as soon as the first one ends.
 */
#define BULK_CALLS 2
#define BULK_QUEUE_TIME (20 * MILLISECOND)

/*
 * Each link adds SMALL_CALLS to the window of small calls, and one more for each SMALL_CALL_TIME of
 * its round trip.
 */
#define SMALL_CALLS 8
#define SMALL_CALL_TIME (25 * MICROSECOND)

TAILQ_HEAD(limits_call_list, limits_call);

struct limits {
	bool enabled;
	const struct mem_budget *budget;
	const struct linkset *exports[CONFIG_MAX_EXPORTS]; /* indexed by export_index */

	pthread_mutex_t lock; /* protects the fields below, and each stage's lists of calls */
	struct scheduler *scheduler;

	/*
	 * A mutation that had to wait is listed here until its reply, and so is each later one that
	 * conflicts with it. They run in their order of arrival. Otherwise the delayed mutation
	 * could undo what a client was told is done.
	 */
	struct limits_call_list order;
	atomic_bool has_ordered_calls; /* may stay true after a reload removes all limits */
};

/* A request from its arrival at the stage until its reply. */
struct limits_call {
	struct sched_call sched;
	TAILQ_ENTRY(limits_call) entry;
	SLIST_ENTRY(limits_call) due_entry;
	struct limits_stage *stage;
	struct request *request;

	/* These are for limits->order. A collision of hashes only causes a needless wait. */
	TAILQ_ENTRY(limits_call) order_entry;
	uint64_t objects[2];     /* hashes of the handles that the call changes */
	unsigned object_count;   /* 0 unless the call is in the order */
	struct byte_range bytes; /* of a WRITE; otherwise all */
	unsigned blockers;       /* earlier calls in the order that conflict with this one */
};

/* A call is in `waiting` until it is ready, and then in `released` until its worker sends it. */
struct limits_stage {
	struct stage stage;
	struct limits *limits;
	size_t export_index;
	int64_t measured_at; /* when the windows were last computed */
	struct event *poll_timer;
	struct event *local_wakeup;
	struct mailbox *mailbox;
	struct limits_call_list waiting, released;
};

/* Sizes the export's windows so that they just keep its links busy. The caller holds the lock. */
static void
measure_windows(struct limits_stage *stage, int64_t now)
{
	const struct linkset *links = stage->limits->exports[stage->export_index];
	struct sched_window windows[IO_CLASS_COMMIT] = { 0 };

	if (now - stage->measured_at < WINDOW_TTL)
		return;
	stage->measured_at = now;
	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];
		int64_t rtt = link->min_rtt;

		if (link->use != LINK_USE_NORMAL)
			continue;
		windows[IO_CLASS_SMALL].calls += SMALL_CALLS + (unsigned)(rtt / SMALL_CALL_TIME);
		for (enum io_class io_class = IO_CLASS_READ; io_class <= IO_CLASS_WRITE;
		     io_class++) {
			windows[io_class].calls += BULK_CALLS;
			windows[io_class].bytes +=
				(uint64_t)(link->gauges[io_class].rate *
					   clock_seconds(2 * rtt + BULK_QUEUE_TIME));
		}
	}
	for (enum io_class io_class = 0; io_class < IO_CLASS_COMMIT; io_class++)
		scheduler_set_window(stage->limits->scheduler, stage->export_index, io_class,
				     windows[io_class]);
}

static void send_released(void *argument);

/*
 * Makes `stage` send its released calls. `current` is the stage on whose thread this runs. Within
 * one worker, activating an event saves the system calls of the mailbox.
 */
static void
wake_stage(struct limits_stage *stage, const struct limits_stage *current)
{
	if (stage->mailbox == current->mailbox)
		event_active(stage->local_wakeup, EV_TIMEOUT, 0);
	else
		mailbox_post(stage->mailbox, send_released, stage);
}

static bool
is_queued(const struct limits_call *call)
{
	return call->sched.queue != NULL;
}

static bool
is_ready(const struct limits_call *call)
{
	return !is_queued(call) && call->blockers == 0;
}

static void
release_call(const struct limits_stage *current, struct limits_call *call)
{
	struct limits_stage *stage = call->stage;

	if (TAILQ_EMPTY(&stage->released))
		wake_stage(stage, current);
	TAILQ_REMOVE(&stage->waiting, call, entry);
	TAILQ_INSERT_TAIL(&stage->released, call, entry);
}

static bool
conflicts(const struct limits_call *a, const struct limits_call *b)
{
	for (unsigned i = 0; i < a->object_count; i++)
		for (unsigned j = 0; j < b->object_count; j++)
			if (a->objects[i] == b->objects[j])
				return byte_ranges_overlap(a->bytes, b->bytes);
	return false;
}

/*
 * Appends a mutation to the order, and counts its blockers. A change of a name covers its whole
 * directory, as the directory lock does in the client's kernel. The caller holds the lock.
 */
static void
add_to_order(struct limits_call *call)
{
	const struct call *nfs_call = &call->request->call;
	struct changes changes = changes_of(nfs_call);
	struct limits_stage *stage = call->stage;
	const struct limits_call *earlier;

	if (changes.kind == CHANGE_NONE)
		return;
	call->objects[call->object_count++] =
		handle_hash(&nfs_call->args.handle) + stage->export_index;
	if (changes.other_dir != NULL)
		call->objects[call->object_count++] =
			handle_hash(changes.other_dir) + stage->export_index;
	call->bytes = (struct byte_range){ 0, UINT64_MAX };
	if (nfs_call->proc->id == NFS3_WRITE) {
		/* An empty WRITE counts as one byte. */
		call->bytes.first = MIN(changes.data.first, UINT64_MAX - 1);
		call->bytes.end = MAX(changes.data.end, call->bytes.first + 1);
	}
	TAILQ_FOREACH(earlier, &stage->limits->order, order_entry)
		call->blockers += conflicts(call, earlier);
	TAILQ_INSERT_TAIL(&stage->limits->order, call, order_entry);
}

/*
 * Releases a call that the scheduler has dispatched. A mutation has to wait for the replies to
 * earlier mutations that conflict with it. Those are dispatched out of turn, because otherwise one
 * user's ceiling would hold up another user.
 */
static void
release_with_blockers(const struct limits_stage *current, struct limits_call *call,
		      const struct limits_call *own, int64_t now)
{
	SLIST_HEAD(, limits_call) due = SLIST_HEAD_INITIALIZER(due);

	SLIST_INSERT_HEAD(&due, call, due_entry);
	while ((call = SLIST_FIRST(&due)) != NULL) {
		struct limits_call *earlier = call;

		SLIST_REMOVE_HEAD(&due, due_entry);
		if (is_ready(call) && call != own)
			release_call(current, call);
		for (unsigned i = 0; i < call->blockers; i++) {
			do
				earlier = TAILQ_PREV(earlier, limits_call_list, order_entry);
			while (!conflicts(call, earlier));
			if (is_queued(earlier)) {
				scheduler_dispatch(current->limits->scheduler, &earlier->sched,
						   now);
				SLIST_INSERT_HEAD(&due, earlier, due_entry);
			}
		}
	}
}

/*
 * Hands all calls that are due to their workers. `own` is the call being submitted, if any, which
 * is in no list yet and which the caller sends itself. The caller holds the lock.
 */
static void
release_due_calls(const struct limits_stage *current, const struct limits_call *own, int64_t now)
{
	struct sched_call *call;

	while ((call = scheduler_next(current->limits->scheduler, now)) != NULL)
		release_with_blockers(current, CONTAINER_OF(call, struct limits_call, sched), own,
				      now);
}

/*
 * Takes `call` out of the mutation order, and releases the calls that waited only for it. The
 * caller holds the lock.
 */
static void
remove_from_order(struct limits_call *call)
{
	struct limits *limits = call->stage->limits;
	struct limits_call *later = call;

	if (call->object_count == 0)
		return;
	while ((later = TAILQ_NEXT(later, order_entry)) != NULL) {
		if (!conflicts(call, later))
			continue;
		later->blockers--;
		if (is_ready(later))
			release_call(call->stage, later);
	}
	TAILQ_REMOVE(&limits->order, call, order_entry);
	call->object_count = 0;
	if (limits->has_ordered_calls && TAILQ_EMPTY(&limits->order))
		limits->has_ordered_calls = false;
}

static uint32_t
bytes_moved(const struct limits_call *call)
{
	const struct request *request = call->request;

	if (request->call.proc->id != NFS3_READ)
		return call->sched.data_bytes;
	return request_succeeded(request) ? request->reply.results.read.READ3res_u.resok.count : 0;
}

static void
on_reply(struct request *request, void *context)
{
	struct limits_call *call = context;
	struct limits *limits = call->stage->limits;

	pthread_mutex_lock(&limits->lock);
	scheduler_complete(limits->scheduler, &call->sched, bytes_moved(call));
	remove_from_order(call);
	release_due_calls(call->stage, NULL, clock_now());
	pthread_mutex_unlock(&limits->lock);
	free(call);
	request_complete(request, request->outcome);
}

static void
send_released(void *argument)
{
	struct limits_stage *stage = argument;
	struct event_base *base = event_get_base(stage->poll_timer);
	struct limits_call_list released = TAILQ_HEAD_INITIALIZER(released);

	/* A worker that has left its loop would not see the replies. destroy() ends the calls. */
	if (event_base_got_exit(base) || event_base_got_break(base))
		return;
	pthread_mutex_lock(&stage->limits->lock);
	TAILQ_CONCAT(&released, &stage->released, entry);
	pthread_mutex_unlock(&stage->limits->lock);
	for (struct limits_call *call = TAILQ_FIRST(&released), *next; call != NULL; call = next) {
		next = TAILQ_NEXT(call, entry);
		request_submit(call->request, stage->stage.next, on_reply, call);
	}
}

static void
on_local_wakeup(evutil_socket_t fd, short what, void *stage)
{
	(void)fd, (void)what;
	send_released(stage);
}

static void
start_poll_timer(struct limits_stage *stage)
{
	struct timeval delay = clock_timeval(POLL_INTERVAL);

	if (!evtimer_pending(stage->poll_timer, NULL))
		evtimer_add(stage->poll_timer, &delay);
}

static void
on_poll(evutil_socket_t fd, short what, void *argument)
{
	struct limits_stage *stage = argument;
	int64_t now;
	bool has_waiters;

	(void)fd, (void)what;
	pthread_mutex_lock(&stage->limits->lock);
	now = clock_now();
	measure_windows(stage, now);
	release_due_calls(stage, NULL, now);
	has_waiters = !TAILQ_EMPTY(&stage->waiting);
	pthread_mutex_unlock(&stage->limits->lock);
	if (has_waiters)
		start_poll_timer(stage);
	send_released(stage);
}

static struct limits_call *
new_call(struct limits_stage *stage, struct request *request)
{
	struct limits_call *call = NEW(struct limits_call);
	const struct call *nfs_call = &request->call;

	call->stage = stage;
	call->request = request;
	call->sched.caller = &nfs_call->caller;
	call->sched.export_index = stage->export_index;
	call->sched.cost = meter_call_cost(nfs_call);
	call->sched.data_bytes = proc_is_readdir(nfs_call->proc) ? 0 : call_payload_size(nfs_call);
	call->sched.refusable_bytes = request->origin.refusable_bytes;
	call->sched.contended = request->origin.contended;
	call->sched.front_retries = !proc_retried_after_jukebox(nfs_call->proc);
	return call;
}

/*
 * Sends `request` at once, queues it, or refuses it with JUKEBOX. The waiting calls together may
 * hold about a quarter of `buffers`.
 */
static void
schedule_request(struct limits_stage *stage, struct request *request)
{
	struct limits_call *call = new_call(stage, request);
	struct limits *limits = stage->limits;
	bool ready, refused;
	int64_t now;

	request->jukebox_delay = 0;
	pthread_mutex_lock(&limits->lock);
	now = clock_now();
	measure_windows(stage, now);
	scheduler_add(limits->scheduler, &call->sched, now);
	add_to_order(call);
	release_due_calls(stage, call, now);
	ready = is_ready(call);
	refused = is_queued(call) &&
		  scheduler_try_refuse(limits->scheduler, &call->sched, limits->budget->limit / 4,
				       now, &request->jukebox_delay);
	if (ready || refused) {
		remove_from_order(call);
	} else {
		TAILQ_INSERT_TAIL(&stage->waiting, call, entry);
		limits->has_ordered_calls = !TAILQ_EMPTY(&limits->order);
	}
	pthread_mutex_unlock(&limits->lock);

	if (ready) {
		request_submit(request, stage->stage.next, on_reply, call);
	} else if (refused) {
		free(call);
		request_complete_with_status(request, NFS3ERR_JUKEBOX);
	} else {
		start_poll_timer(stage);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	struct limits_stage *stage = CONTAINER_OF(base, struct limits_stage, stage);

	if (stage->limits->enabled || stage->limits->has_ordered_calls)
		schedule_request(stage, request);
	else
		request_submit(request, base->next, NULL, NULL);
}

/*
 * Moves the calls in `list` to `stopped`. Cancelling one call may move another from `waiting` to
 * `released`, so they are taken one at a time.
 */
static void
cancel_calls(struct limits_call_list *list, struct limits_call_list *stopped)
{
	struct limits_call *call;

	while ((call = TAILQ_FIRST(list)) != NULL) {
		struct scheduler *scheduler = call->stage->limits->scheduler;

		if (is_queued(call))
			scheduler_cancel(scheduler, &call->sched);
		else
			scheduler_complete(scheduler, &call->sched, 0);
		remove_from_order(call);
		TAILQ_REMOVE(list, call, entry);
		TAILQ_INSERT_TAIL(stopped, call, entry);
	}
}

static void
destroy(struct stage *base)
{
	struct limits_stage *stage = CONTAINER_OF(base, struct limits_stage, stage);
	struct limits_call_list stopped = TAILQ_HEAD_INITIALIZER(stopped);
	struct limits_call *call, *next;

	pthread_mutex_lock(&stage->limits->lock);
	cancel_calls(&stage->waiting, &stopped);
	cancel_calls(&stage->released, &stopped);
	pthread_mutex_unlock(&stage->limits->lock);
	for (call = TAILQ_FIRST(&stopped); call != NULL; call = next) {
		next = TAILQ_NEXT(call, entry);
		request_complete(call->request, OUTCOME_STOPPED);
		free(call);
	}
	/* This runs any pending send_released(), which finds nothing left to send. */
	mailbox_flush(stage->mailbox, stage);
	event_free(stage->local_wakeup);
	event_free(stage->poll_timer);
	free(stage);
}

/* Returns the number by which the scheduler knows the export that has `links`. */
static size_t
register_export(struct limits *limits, const struct linkset *links)
{
	size_t index = 0;

	pthread_mutex_lock(&limits->lock);
	while (limits->exports[index] != NULL && limits->exports[index] != links)
		index++;
	limits->exports[index] = links;
	pthread_mutex_unlock(&limits->lock);
	return index;
}

struct stage *
limits_add_stage(struct limits *limits, const struct linkset *links, struct event_base *base,
		 struct mailbox *mailbox, struct stage *next)
{
	struct limits_stage *stage = NEW(struct limits_stage);

	stage->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	stage->limits = limits;
	stage->export_index = register_export(limits, links);
	stage->poll_timer = must(evtimer_new(base, on_poll, stage));
	stage->local_wakeup = must(evtimer_new(base, on_local_wakeup, stage));
	stage->mailbox = mailbox;
	TAILQ_INIT(&stage->waiting);
	TAILQ_INIT(&stage->released);
	return &stage->stage;
}

struct limits *
limits_new(const struct config *config, const struct mem_budget *budget)
{
	struct limits *limits = NEW(struct limits);

	pthread_mutex_init(&limits->lock, NULL);
	limits->budget = budget;
	TAILQ_INIT(&limits->order);
	limits->scheduler = scheduler_new();
	limits_update(limits, config);
	return limits;
}

void
limits_update(struct limits *limits, const struct config *config)
{
	pthread_mutex_lock(&limits->lock);
	limits->enabled = config->limit_count > 0;
	scheduler_configure(limits->scheduler, config);
	pthread_mutex_unlock(&limits->lock);
}

void
limits_free(struct limits *limits)
{
	scheduler_free(limits->scheduler);
	pthread_mutex_destroy(&limits->lock);
	free(limits);
}

uint64_t
limits_max_rate(const struct limits *limits, const struct credential *caller, uint32_t call_size)
{
	if (limits == NULL || !limits->enabled)
		return CONFIG_UNLIMITED;
	return scheduler_max_rate(limits->scheduler, caller, call_size);
}

static json_t *
ceiling_to_json(uint64_t per_second)
{
	return per_second != CONFIG_UNLIMITED ? json_integer((json_int_t)per_second) : json_null();
}

static json_t *
stats_to_json(const struct limit_stats *stats)
{
	return must(json_pack("{s:s, s:o, s:o, s:i, s:I, s:I, s:I, s:I, s:f}", "name", stats->name,
			      "rate", ceiling_to_json(stats->rate), "iops",
			      ceiling_to_json(stats->iops), "weight", (int)stats->weight, "calls",
			      (json_int_t)stats->calls, "bytes", (json_int_t)stats->bytes,
			      "waiting", (json_int_t)stats->waiting, "jukeboxes",
			      (json_int_t)stats->jukeboxes, "delayed_s", stats->delayed));
}

json_t *
limits_report(struct limits *limits)
{
	json_t *list = must(json_array());
	const struct limit_stats *stats;

	pthread_mutex_lock(&limits->lock);
	for (size_t i = 0; (stats = scheduler_stats(limits->scheduler, i)) != NULL; i++)
		json_array_append_new(list, stats_to_json(stats));
	pthread_mutex_unlock(&limits->lock);
	return list;
}
