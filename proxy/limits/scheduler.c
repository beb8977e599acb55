#include "proxy/limits/scheduler.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/core/contention.h"
#include "proxy/lib/memory.h"

/* A call in flight for longer is stuck on something other than bandwidth, and leaves the window. */
#define STUCK_CALL_TIMEOUT SECOND

/* Two classes contend if both have made calls within this time. */
#define CONTENTION_WINDOW SECOND

/*
 * A queue holds at most this much work at its ceilings. That is far less than the minute after
 * which Linux retransmits a call.
 */
#define MAX_DRAIN_TIME (10 * SECOND)

/* Retries are paced slightly faster than the measured rate. Otherwise the rate could only fall. */
#define RETRY_SPEEDUP 1.25
#define PACE_WINDOW 1.0 /* seconds */

/*
 * A limiter saves up at most this much unused time. That must exceed the lateness of a timer, or
 * the rate would fall short of the ceiling.
 */
#define BURST (50 * MILLISECOND)

TAILQ_HEAD(sched_call_list, sched_call);

/*
 * The state of start-time fair queueing at one limiter or lane. Each class has a virtual time,
 * which grows by what the class uses divided by its weight, and the class with the earliest time
 * goes next. No class falls behind `virtual_time`, so an idle class earns no credit.
 */
struct fair_queue {
	double virtual_time;
	int64_t congested_at; /* when this limiter or lane last made a call wait */
	double class_times[MAX_LIMIT_CLASSES];
};

/*
 * Enforces a ceiling in units per second. A call is never split: it goes whole, and the next call
 * waits until `next_at`.
 */
struct rate_limiter {
	uint64_t per_second; /* or CONFIG_UNLIMITED */
	int64_t next_at;
	struct fair_queue fair;
};

/*
 * The rate at which a class's queued calls are dispatched in one I/O class, and the time at which
 * the next refused call should be retried.
 */
struct sched_pace {
	int64_t sent_at, next_retry_at;
	double bytes, seconds; /* both decay over PACE_WINDOW */
};

struct sched_limit {
	struct limit_stats stats;
	struct rate_limiter rate, iops;
	struct sched_pace paces[IO_CLASS_COUNT]; /* of the limit's class */
};

/* One I/O class of one export. */
struct sched_lane {
	struct sched_window window, used;
	struct sched_call_list calls; /* in the window, oldest first */
	struct contention contention;
	struct fair_queue fair;
};

/*
 * A FIFO of calls that wait for exactly the same limiters and lane. Its first call therefore never
 * blocks a call that could go.
 */
struct sched_queue {
	TAILQ_ENTRY(sched_queue) entry;
	struct sched_call_list calls; /* never empty */
	struct sched_lane *lane;
	bool has_data;
	uint64_t refusable_bytes;
	int64_t drain_time; /* time that the ceilings need for the refusable calls */
	struct limit_match match;
};

struct scheduler {
	struct classifier *classifier;
	struct sched_limit *limits; /* with one more at the end, for callers under no limit */
	size_t limit_count;
	struct sched_lane *lanes[CONFIG_MAX_EXPORTS][IO_CLASS_COUNT];
	TAILQ_HEAD(, sched_queue) queues;
	unsigned queue_count;
	uint64_t refusable_bytes;
	struct contention contention;
};

static double
fair_queue_start_time(const struct fair_queue *fair, unsigned class)
{
	return MAX(fair->class_times[class], fair->virtual_time);
}

static void
fair_queue_charge(struct fair_queue *fair, unsigned class, double amount)
{
	fair->virtual_time = fair_queue_start_time(fair, class);
	fair->class_times[class] = fair->virtual_time + amount;
}

/* Returns the time that `units` take at the limiter's rate, or 0 if there is no ceiling. */
static int64_t
rate_limiter_duration(const struct rate_limiter *limiter, uint64_t units)
{
	if (limiter->per_second == CONFIG_UNLIMITED)
		return 0;
	return (int64_t)((double)units * (double)SECOND / (double)limiter->per_second);
}

static bool
rate_limiter_allows(struct rate_limiter *limiter, int64_t now)
{
	if (limiter->next_at <= now)
		return true;
	limiter->fair.congested_at = now;
	return false;
}

static void
rate_limiter_charge(struct rate_limiter *limiter, uint64_t units, int64_t now)
{
	limiter->next_at =
		MAX(limiter->next_at, now - BURST) + rate_limiter_duration(limiter, units);
}

struct scheduler *
scheduler_new(void)
{
	struct scheduler *scheduler = NEW(struct scheduler);

	TAILQ_INIT(&scheduler->queues);
	return scheduler;
}

static void
free_limits(struct scheduler *scheduler)
{
	for (size_t i = 0; i < scheduler->limit_count; i++)
		free(scheduler->limits[i].stats.name);
	free(scheduler->limits);
	classifier_free(scheduler->classifier);
}

void
scheduler_free(struct scheduler *scheduler)
{
	assert(TAILQ_EMPTY(&scheduler->queues));
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++)
		for (enum io_class io_class = 0; io_class < IO_CLASS_COUNT; io_class++)
			free(scheduler->lanes[i][io_class]);
	free_limits(scheduler);
	free(scheduler);
}

static struct sched_lane *
get_lane(struct scheduler *scheduler, size_t export_index, enum io_class io_class)
{
	struct sched_lane **lane = &scheduler->lanes[export_index][io_class];

	if (*lane == NULL) {
		*lane = NEW(struct sched_lane);
		TAILQ_INIT(&(*lane)->calls);
	}
	return *lane;
}

void
scheduler_set_window(struct scheduler *scheduler, size_t export_index, enum io_class io_class,
		     struct sched_window window)
{
	get_lane(scheduler, export_index, io_class)->window = window;
}

static struct sched_limit *
limit_at(const struct scheduler *scheduler, const struct limit_match *match, unsigned index)
{
	return &scheduler->limits[match->limits[index]];
}

static struct sched_pace *
pace_of(const struct scheduler *scheduler, const struct sched_queue *queue)
{
	return &scheduler->limits[queue->match.class]
			.paces[TAILQ_FIRST(&queue->calls)->cost.io_class];
}

/* Returns the time that `call` takes under the strictest of its first `count` limits. */
static int64_t
time_under_limits(const struct scheduler *scheduler, const struct sched_call *call, unsigned count)
{
	int64_t longest = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct sched_limit *limit = limit_at(scheduler, &call->queue->match, i);

		longest = MAX(longest, rate_limiter_duration(&limit->rate, call->data_bytes));
		longest = MAX(longest, rate_limiter_duration(&limit->iops, 1));
	}
	return longest;
}

/* Adds `call` to the totals of waiting calls, or subtracts it if `sign` is -1. */
static void
account_waiting(struct scheduler *scheduler, const struct sched_call *call, int64_t sign)
{
	struct sched_queue *queue = call->queue;

	assert(queue != NULL);
	for (unsigned i = 0; i < queue->match.count; i++)
		limit_at(scheduler, &queue->match, i)->stats.waiting += (uint64_t)sign;
	if (call->refusable_bytes == 0)
		return;
	queue->refusable_bytes += (uint64_t)(sign * call->refusable_bytes);
	scheduler->refusable_bytes += (uint64_t)(sign * call->refusable_bytes);
	queue->drain_time += sign * time_under_limits(scheduler, call, queue->match.count);
}

static void
enqueue(struct scheduler *scheduler, struct sched_call *call)
{
	struct sched_lane *lane = get_lane(scheduler, call->export_index, call->cost.io_class);
	struct sched_queue *queue;
	struct limit_match match;

	classifier_match(scheduler->classifier, call->caller, &match);
	TAILQ_FOREACH(queue, &scheduler->queues, entry)
		if (queue->lane == lane && queue->has_data == (call->data_bytes > 0) &&
		    classifier_match_equal(&queue->match, &match))
			break;
	if (queue == NULL) {
		queue = must(malloc(sizeof(*queue)));
		*queue = (struct sched_queue){ .lane = lane,
					       .has_data = call->data_bytes > 0,
					       .match = match };
		TAILQ_INIT(&queue->calls);
		TAILQ_INSERT_TAIL(&scheduler->queues, queue, entry);
		scheduler->queue_count++;
	}
	TAILQ_INSERT_TAIL(&queue->calls, call, entry);
	call->queue = queue;
	account_waiting(scheduler, call, 1);
}

void
scheduler_add(struct scheduler *scheduler, struct sched_call *call, int64_t now)
{
	call->since = now;
	enqueue(scheduler, call);
	contention_record(&scheduler->contention, call->queue->match.class, now);
}

void
scheduler_cancel(struct scheduler *scheduler, struct sched_call *call)
{
	struct sched_queue *queue = call->queue;

	account_waiting(scheduler, call, -1);
	TAILQ_REMOVE(&queue->calls, call, entry);
	call->queue = NULL;
	if (TAILQ_EMPTY(&queue->calls)) {
		TAILQ_REMOVE(&scheduler->queues, queue, entry);
		scheduler->queue_count--;
		free(queue);
	}
}

/* A limit with unchanged ceilings keeps its `next_at`, or frequent reloads would lift them. */
static void
init_limit(struct sched_limit *limit, const struct config_limit *config,
	   const struct scheduler *old)
{
	for (size_t i = 0; i < old->limit_count; i++) {
		const struct sched_limit *before = &old->limits[i];

		if (strcmp(before->stats.name, config->name) != 0)
			continue;
		limit->stats = before->stats;
		if (before->stats.rate == config->rate && before->stats.iops == config->iops) {
			limit->rate.next_at = before->rate.next_at;
			limit->iops.next_at = before->iops.next_at;
			memcpy(limit->paces, before->paces, sizeof(limit->paces));
		}
	}
	limit->stats.name = must(strdup(config->name));
	limit->stats.rate = limit->rate.per_second = config->rate;
	limit->stats.iops = limit->iops.per_second = config->iops;
	limit->stats.weight = config->weight;
}

void
scheduler_configure(struct scheduler *scheduler, const struct config *config)
{
	struct sched_limit *limits = must(calloc(config->limit_count + 1, sizeof(*limits)));
	struct sched_call_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
	struct sched_call *call;

	while (!TAILQ_EMPTY(&scheduler->queues)) {
		call = TAILQ_FIRST(&TAILQ_FIRST(&scheduler->queues)->calls);
		scheduler_cancel(scheduler, call);
		TAILQ_INSERT_TAIL(&waiting, call, entry);
	}
	for (size_t i = 0; i < config->limit_count; i++)
		init_limit(&limits[i], &config->limits[i], scheduler);
	limits[config->limit_count].stats.weight = 1;
	free_limits(scheduler);
	scheduler->limits = limits;
	scheduler->limit_count = config->limit_count;
	scheduler->classifier = classifier_new(config);
	while ((call = TAILQ_FIRST(&waiting)) != NULL) {
		TAILQ_REMOVE(&waiting, call, entry);
		enqueue(scheduler, call);
	}
}

static void
remove_from_window(struct sched_lane *lane, struct sched_call *call)
{
	TAILQ_REMOVE(&lane->calls, call, entry);
	lane->used.calls--;
	lane->used.bytes -= call->cost.bytes;
	call->in_window = false;
}

/*
 * A call beyond the window would only wait in a socket buffer, where no other call can overtake it.
 * The window applies only while classes contend for the lane.
 */
static bool
window_has_room(struct sched_lane *lane, int64_t now)
{
	struct sched_call *oldest;

	while ((oldest = TAILQ_FIRST(&lane->calls)) != NULL &&
	       now - oldest->since > STUCK_CALL_TIMEOUT)
		remove_from_window(lane, oldest);
	if (lane->window.calls == 0 ||
	    !contention_exists(&lane->contention, CONTENTION_WINDOW, now) ||
	    lane->used.calls < lane->window.calls || lane->used.bytes < lane->window.bytes)
		return true;
	lane->fair.congested_at = now;
	return false;
}

static bool
limiters_allow(const struct scheduler *scheduler, const struct sched_queue *queue, int64_t now)
{
	for (unsigned i = 0; i < queue->match.count; i++) {
		struct sched_limit *limit = limit_at(scheduler, &queue->match, i);

		if ((queue->has_data && !rate_limiter_allows(&limit->rate, now)) ||
		    !rate_limiter_allows(&limit->iops, now))
			return false;
	}
	return true;
}

static bool
may_dispatch(const struct scheduler *scheduler, const struct sched_queue *queue, int64_t now)
{
	if (!limiters_allow(scheduler, queue, now))
		return false;
	contention_record(&queue->lane->contention, queue->match.class, now);
	return window_has_room(queue->lane, now);
}

static const struct fair_queue *
last_congested(const struct fair_queue *a, const struct fair_queue *b)
{
	return b->congested_at > (a != NULL ? a->congested_at : 0) ? b : a;
}

/*
 * Of the limiters and the lane that both queues need, returns the fair queue of the one that last
 * made a call wait, or NULL.
 */
static const struct fair_queue *
shared_bottleneck(const struct scheduler *scheduler, const struct sched_queue *a,
		  const struct sched_queue *b)
{
	const struct fair_queue *fair =
		a->lane == b->lane ? last_congested(NULL, &a->lane->fair) : NULL;

	for (unsigned i = 0; i < a->match.count; i++) {
		const struct sched_limit *limit = limit_at(scheduler, &a->match, i);

		if (memchr(b->match.limits, a->match.limits[i], b->match.count) == NULL)
			continue;
		fair = last_congested(fair, &limit->iops.fair);
		if (a->has_data && b->has_data)
			fair = last_congested(fair, &limit->rate.fair);
	}
	return fair;
}

/*
 * Returns whether queue `a` goes before queue `b`. Within one class the I/O classes alternate, so
 * that small calls do not wait behind all of the class's bulk data.
 */
static bool
precedes(const struct scheduler *scheduler, const struct sched_queue *a,
	 const struct sched_queue *b)
{
	const struct fair_queue *fair = shared_bottleneck(scheduler, a, b);
	int64_t a_sent_at = pace_of(scheduler, a)->sent_at,
		b_sent_at = pace_of(scheduler, b)->sent_at;
	double lead = fair != NULL ? fair_queue_start_time(fair, b->match.class) -
					     fair_queue_start_time(fair, a->match.class)
				   : 0;

	if (lead != 0)
		return lead > 0;
	if (a_sent_at != b_sent_at)
		return a_sent_at < b_sent_at;
	return TAILQ_FIRST(&a->calls)->since < TAILQ_FIRST(&b->calls)->since;
}

static void
update_pace(struct sched_pace *pace, const struct sched_call *call, int64_t now)
{
	if (call->since < now) {
		double elapsed = clock_seconds(now - MAX(pace->sent_at, call->since));
		double decay = PACE_WINDOW / (PACE_WINDOW + elapsed);

		pace->bytes = pace->bytes * decay + call->cost.bytes;
		pace->seconds = pace->seconds * decay + elapsed;
	}
	pace->sent_at = now;
}

static void
charge_call(struct scheduler *scheduler, const struct sched_call *call, int64_t now)
{
	const struct sched_queue *queue = call->queue;
	unsigned class = queue->match.class;
	double weight = scheduler->limits[class].stats.weight;

	for (unsigned i = 0; i < queue->match.count; i++) {
		struct sched_limit *limit = limit_at(scheduler, &queue->match, i);

		rate_limiter_charge(&limit->iops, 1, now);
		fair_queue_charge(&limit->iops.fair, class, 1 / weight);
		if (queue->has_data) {
			rate_limiter_charge(&limit->rate, call->data_bytes, now);
			fair_queue_charge(&limit->rate.fair, class, call->data_bytes / weight);
		}
		limit->stats.calls++;
		limit->stats.delayed += clock_seconds(now - call->since);
	}
	fair_queue_charge(&queue->lane->fair, class, call->cost.bytes / weight);
	update_pace(pace_of(scheduler, queue), call, now);
}

void
scheduler_dispatch(struct scheduler *scheduler, struct sched_call *call, int64_t now)
{
	struct sched_lane *lane = call->queue->lane;

	charge_call(scheduler, call, now);
	scheduler_cancel(scheduler, call);
	TAILQ_INSERT_TAIL(&lane->calls, call, entry);
	lane->used.calls++;
	lane->used.bytes += call->cost.bytes;
	call->in_window = true;
	call->since = now;
}

struct sched_call *
scheduler_next(struct scheduler *scheduler, int64_t now)
{
	struct sched_queue *queue, *best = NULL;
	struct sched_call *call;

	TAILQ_FOREACH(queue, &scheduler->queues, entry)
		if (may_dispatch(scheduler, queue, now) &&
		    (best == NULL || precedes(scheduler, queue, best)))
			best = queue;
	if (best == NULL)
		return NULL;
	call = TAILQ_FIRST(&best->calls);
	scheduler_dispatch(scheduler, call, now);
	return call;
}

void
scheduler_complete(struct scheduler *scheduler, struct sched_call *call, uint32_t bytes_moved)
{
	uint32_t refund = call->data_bytes - MIN(bytes_moved, call->data_bytes);
	struct limit_match match;

	if (call->in_window)
		remove_from_window(get_lane(scheduler, call->export_index, call->cost.io_class),
				   call);
	classifier_match(scheduler->classifier, call->caller, &match);
	for (unsigned i = 0; i < match.count; i++) {
		struct sched_limit *limit = limit_at(scheduler, &match, i);

		limit->rate.next_at -= rate_limiter_duration(&limit->rate, refund);
		limit->stats.bytes += bytes_moved;
	}
}

/*
 * A queue may hold an equal share of `max_bytes`, and always at least one call. A queue that filled
 * up while it was alone exceeds its share, so the total has a separate, looser bound.
 */
static bool
is_overfull(const struct scheduler *scheduler, const struct sched_call *call, uint64_t max_bytes)
{
	const struct sched_queue *queue = call->queue;

	return queue->refusable_bytes > call->refusable_bytes &&
	       (queue->refusable_bytes > max_bytes / scheduler->queue_count ||
		scheduler->refusable_bytes > max_bytes / 2 * 3 ||
		queue->drain_time > MAX_DRAIN_TIME);
}

/*
 * Returns whether holding `call` could delay other users. If not, it is better to let the front
 * stop reading, because the queue may run empty long before a retry arrives. Among users of the
 * same class, only a ceiling that is reached counts.
 */
static bool
delays_others(const struct scheduler *scheduler, const struct sched_call *call, int64_t now)
{
	return time_under_limits(scheduler, call, call->queue->match.listed_count) > 0 ||
	       contention_exists(&scheduler->contention, CONTENTION_WINDOW, now) ||
	       (call->contended && !limiters_allow(scheduler, call->queue, now));
}

/*
 * Returns the delay for a JUKEBOX reply. Retries are spread out, because if they all came back at
 * once they would be refused again, and the queue would run empty in between.
 */
static int64_t
plan_retry(const struct scheduler *scheduler, const struct sched_call *call, int64_t now)
{
	struct sched_pace *pace = pace_of(scheduler, call->queue);
	int64_t gap = time_under_limits(scheduler, call, call->queue->match.count);
	int64_t jukebox_delay = MAX(pace->next_retry_at - now, 0);

	if (jukebox_delay > SCHEDULER_MAX_JUKEBOX_DELAY)
		return SCHEDULER_MAX_JUKEBOX_DELAY;
	if (pace->bytes > 0) {
		double seconds = call->cost.bytes * pace->seconds / pace->bytes / RETRY_SPEEDUP;

		gap = MAX(gap, (int64_t)(MIN(seconds, 1) * SECOND));
	}
	pace->next_retry_at = now + jukebox_delay + gap;
	return jukebox_delay;
}

bool
scheduler_try_refuse(struct scheduler *scheduler, struct sched_call *call, uint64_t max_bytes,
		     int64_t now, int64_t *jukebox_delay)
{
	const struct limit_match *match = &call->queue->match;

	if (call->refusable_bytes == 0 || !is_overfull(scheduler, call, max_bytes) ||
	    !delays_others(scheduler, call, now))
		return false;
	*jukebox_delay = plan_retry(scheduler, call, now);
	for (unsigned i = 0; i < match->count && !call->front_retries; i++)
		limit_at(scheduler, match, i)->stats.jukeboxes++;
	scheduler_cancel(scheduler, call);
	return true;
}

uint64_t
scheduler_max_rate(const struct scheduler *scheduler, const struct credential *caller,
		   uint32_t call_size)
{
	uint64_t max_rate = UINT64_MAX;
	struct limit_match match;

	classifier_match(scheduler->classifier, caller, &match);
	for (unsigned i = 0; i < match.listed_count; i++) {
		const struct sched_limit *limit = limit_at(scheduler, &match, i);

		if (limit->rate.per_second != CONFIG_UNLIMITED)
			max_rate = MIN(max_rate, limit->rate.per_second);
		if (limit->iops.per_second != CONFIG_UNLIMITED)
			max_rate = MIN(max_rate, limit->iops.per_second * call_size);
	}
	return max_rate != UINT64_MAX ? max_rate : CONFIG_UNLIMITED;
}

const struct limit_stats *
scheduler_stats(const struct scheduler *scheduler, size_t index)
{
	return index < scheduler->limit_count ? &scheduler->limits[index].stats : NULL;
}
