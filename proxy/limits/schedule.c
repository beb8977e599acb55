#include "proxy/limits/schedule.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/limits/company.h"
#include "proxy/limits/resource.h"

/* A call that is out for longer is stuck on something other than bandwidth. */
#define ROAD_MEMORY SECOND

#define COMPANY_MEMORY SECOND

/* Far less than the minute after which Linux sends a call again. */
#define MAX_BACKLOG (10 * SECOND)

/* Retries come a little faster than calls were seen to go, or their pace could only fall. */
#define RECALL_HASTE 1.25
#define PACE_MEMORY 1.0 /* seconds */

TAILQ_HEAD(ticket_list, ticket);

/* How fast a class's calls go in one lane while they queue, and when those refused will be back. */
struct pace {
	int64_t went_at, recalled_at;
	double bytes, seconds; /* both fade */
};

struct limit {
	char *name;
	struct limit_stats stats;
	struct ceiling rate, iops;
	struct pace paces[IO_CLASS_COUNT]; /* of its class */
};

/* One lane of one export. */
struct road {
	struct window window, used;
	struct ticket_list tickets; /* in flight, oldest first */
	struct company company;
	struct turns turns;
};

/* Calls that wait for the very same things, so that the first never holds up one that could go. */
struct queue {
	TAILQ_ENTRY(queue) entry;
	struct ticket_list tickets; /* never empty */
	struct road *road;
	bool has_data;
	uint64_t memory;
	int64_t backlog; /* the time that its ceilings need for the calls that may be refused */
	struct match match;
};

struct schedule {
	struct classes *classes;
	struct limit *limits; /* and one more, for the class that has none */
	size_t limit_count;
	struct road *roads[CONFIG_MAX_EXPORTS][IO_CLASS_COUNT];
	TAILQ_HEAD(, queue) queues;
	unsigned queue_count;
	uint64_t memory;
	struct company company;
};

struct schedule *
schedule_new(void)
{
	struct schedule *schedule = NEW(struct schedule);

	TAILQ_INIT(&schedule->queues);
	return schedule;
}

static void
free_limits(struct limit *limits, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(limits[i].name);
	free(limits);
}

void
schedule_free(struct schedule *schedule)
{
	assert(TAILQ_EMPTY(&schedule->queues));
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++)
		for (enum io_class io_class = 0; io_class < IO_CLASS_COUNT; io_class++)
			free(schedule->roads[i][io_class]);
	free_limits(schedule->limits, schedule->limit_count);
	classes_free(schedule->classes);
	free(schedule);
}

static struct road *
road_at(struct schedule *schedule, size_t export, enum io_class io_class)
{
	struct road **road = &schedule->roads[export][io_class];

	if (*road == NULL) {
		*road = NEW(struct road);
		TAILQ_INIT(&(*road)->tickets);
	}
	return *road;
}

void
schedule_set_window(struct schedule *schedule, size_t export, enum io_class io_class,
		    struct window window)
{
	road_at(schedule, export, io_class)->window = window;
}

static struct limit *
limit_at(const struct schedule *schedule, const struct match *match, unsigned index)
{
	return &schedule->limits[match->limits[index]];
}

static struct pace *
pace_of(const struct schedule *schedule, const struct queue *queue)
{
	return &schedule->limits[queue->match.class]
			.paces[TAILQ_FIRST(&queue->tickets)->load.io_class];
}

/* The time that the tightest of the first `count` limits needs for the call. */
static int64_t
time_under(const struct schedule *schedule, const struct ticket *ticket, unsigned count)
{
	int64_t longest = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct limit *limit = limit_at(schedule, &ticket->queue->match, i);

		longest = MAX(longest, ceiling_time(&limit->rate, ticket->data));
		longest = MAX(longest, ceiling_time(&limit->iops, 1));
	}
	return longest;
}

/* Adds a call to all the sums of what waits, or with a sign of -1 takes it out. */
static void
tally(struct schedule *schedule, const struct ticket *ticket, int64_t sign)
{
	struct queue *queue = ticket->queue;

	assert(queue != NULL);
	for (unsigned i = 0; i < queue->match.count; i++)
		limit_at(schedule, &queue->match, i)->stats.waiting += (uint64_t)sign;
	if (ticket->memory == 0)
		return;
	queue->memory += (uint64_t)(sign * ticket->memory);
	schedule->memory += (uint64_t)(sign * ticket->memory);
	queue->backlog += sign * time_under(schedule, ticket, queue->match.count);
}

static void
enqueue(struct schedule *schedule, struct ticket *ticket)
{
	struct road *road = road_at(schedule, ticket->export, ticket->load.io_class);
	struct queue *queue;
	struct match match;

	classes_match(schedule->classes, ticket->caller, &match);
	TAILQ_FOREACH(queue, &schedule->queues, entry)
		if (queue->road == road && queue->has_data == (ticket->data > 0) &&
		    match_equal(&queue->match, &match))
			break;
	if (queue == NULL) {
		queue = must(malloc(sizeof(*queue)));
		*queue = (struct queue){ .road = road,
					 .has_data = ticket->data > 0,
					 .match = match };
		TAILQ_INIT(&queue->tickets);
		TAILQ_INSERT_TAIL(&schedule->queues, queue, entry);
		schedule->queue_count++;
	}
	TAILQ_INSERT_TAIL(&queue->tickets, ticket, entry);
	ticket->queue = queue;
	tally(schedule, ticket, 1);
}

void
schedule_add(struct schedule *schedule, struct ticket *ticket, int64_t now)
{
	ticket->since = now;
	enqueue(schedule, ticket);
	company_note(&schedule->company, ticket->queue->match.class, now);
}

void
schedule_cancel(struct schedule *schedule, struct ticket *ticket)
{
	struct queue *queue = ticket->queue;

	tally(schedule, ticket, -1);
	TAILQ_REMOVE(&queue->tickets, ticket, entry);
	ticket->queue = NULL;
	if (TAILQ_EMPTY(&queue->tickets)) {
		TAILQ_REMOVE(&schedule->queues, queue, entry);
		schedule->queue_count--;
		free(queue);
	}
}

/* A debt is carried over, or frequent reloads would lift a ceiling. */
static void
set_up_limit(struct limit *limit, const struct config_limit *config, const struct schedule *old)
{
	for (size_t i = 0; i < old->limit_count; i++) {
		const struct limit *before = &old->limits[i];

		if (strcmp(before->name, config->name) != 0)
			continue;
		limit->stats = before->stats;
		if (before->stats.rate == config->rate && before->stats.iops == config->iops) {
			limit->rate.paid_at = before->rate.paid_at;
			limit->iops.paid_at = before->iops.paid_at;
			memcpy(limit->paces, before->paces, sizeof(limit->paces));
		}
	}
	limit->stats.name = limit->name = must(strdup(config->name));
	limit->stats.rate = limit->rate.per_second = config->rate;
	limit->stats.iops = limit->iops.per_second = config->iops;
	limit->stats.weight = config->weight;
}

void
schedule_configure(struct schedule *schedule, const struct config *config)
{
	struct limit *limits = must(calloc(config->limit_count + 1, sizeof(*limits)));
	struct ticket_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
	struct ticket *ticket;

	while (!TAILQ_EMPTY(&schedule->queues)) {
		ticket = TAILQ_FIRST(&TAILQ_FIRST(&schedule->queues)->tickets);
		schedule_cancel(schedule, ticket);
		TAILQ_INSERT_TAIL(&waiting, ticket, entry);
	}
	for (size_t i = 0; i < config->limit_count; i++)
		set_up_limit(&limits[i], &config->limits[i], schedule);
	limits[config->limit_count].stats.weight = 1;
	free_limits(schedule->limits, schedule->limit_count);
	classes_free(schedule->classes);
	schedule->limits = limits;
	schedule->limit_count = config->limit_count;
	schedule->classes = classes_new(config);
	while ((ticket = TAILQ_FIRST(&waiting)) != NULL) {
		TAILQ_REMOVE(&waiting, ticket, entry);
		enqueue(schedule, ticket);
	}
}

static void
leave_road(struct road *road, struct ticket *ticket)
{
	TAILQ_REMOVE(&road->tickets, ticket, entry);
	road->used.calls--;
	road->used.bytes -= ticket->load.bytes;
	ticket->on_road = false;
}

/* Beyond the window a call would only wait in a socket's buffer, where nothing can pass it. */
static bool
road_is_open(struct road *road, int64_t now)
{
	struct ticket *oldest;

	while ((oldest = TAILQ_FIRST(&road->tickets)) != NULL && now - oldest->since > ROAD_MEMORY)
		leave_road(road, oldest);
	if (road->window.calls == 0 || !company_is_mixed(&road->company, COMPANY_MEMORY, now) ||
	    road->used.calls < road->window.calls || road->used.bytes < road->window.bytes)
		return true;
	road->turns.full_at = now;
	return false;
}

static bool
ceilings_are_open(const struct schedule *schedule, const struct queue *queue, int64_t now)
{
	for (unsigned i = 0; i < queue->match.count; i++) {
		struct limit *limit = limit_at(schedule, &queue->match, i);

		if ((queue->has_data && !ceiling_is_open(&limit->rate, now)) ||
		    !ceiling_is_open(&limit->iops, now))
			return false;
	}
	return true;
}

static bool
may_go(const struct schedule *schedule, const struct queue *queue, int64_t now)
{
	if (!ceilings_are_open(schedule, queue, now))
		return false;
	company_note(&queue->road->company, queue->match.class, now);
	return road_is_open(queue->road, now);
}

static const struct turns *
fuller(const struct turns *a, const struct turns *b)
{
	return b->full_at > (a != NULL ? a->full_at : 0) ? b : a;
}

/* Of all that both queues need, what has last made a call wait; or NULL. */
static const struct turns *
bottleneck(const struct schedule *schedule, const struct queue *a, const struct queue *b)
{
	const struct turns *turns = a->road == b->road ? fuller(NULL, &a->road->turns) : NULL;

	for (unsigned i = 0; i < a->match.count; i++) {
		const struct limit *limit = limit_at(schedule, &a->match, i);

		if (memchr(b->match.limits, a->match.limits[i], b->match.count) == NULL)
			continue;
		turns = fuller(turns, &limit->iops.turns);
		if (a->has_data && b->has_data)
			turns = fuller(turns, &limit->rate.turns);
	}
	return turns;
}

/* Within a class the lanes take turns, so that small calls do not wait for all its bulk. */
static bool
precedes(const struct schedule *schedule, const struct queue *a, const struct queue *b)
{
	const struct turns *turns = bottleneck(schedule, a, b);
	int64_t a_went = pace_of(schedule, a)->went_at, b_went = pace_of(schedule, b)->went_at;
	double lead = turns != NULL ? turns_time(turns, b->match.class) -
					      turns_time(turns, a->match.class)
				    : 0;

	if (lead != 0)
		return lead > 0;
	if (a_went != b_went)
		return a_went < b_went;
	return TAILQ_FIRST(&a->tickets)->since < TAILQ_FIRST(&b->tickets)->since;
}

static void
note_pace(struct pace *pace, const struct ticket *ticket, int64_t now)
{
	if (ticket->since < now) {
		double took = clock_seconds(now - MAX(pace->went_at, ticket->since));
		double kept = PACE_MEMORY / (PACE_MEMORY + took);

		pace->bytes = pace->bytes * kept + ticket->load.bytes;
		pace->seconds = pace->seconds * kept + took;
	}
	pace->went_at = now;
}

static void
charge(struct schedule *schedule, const struct ticket *ticket, int64_t now)
{
	const struct queue *queue = ticket->queue;
	unsigned class = queue->match.class;
	double weight = schedule->limits[class].stats.weight;

	for (unsigned i = 0; i < queue->match.count; i++) {
		struct limit *limit = limit_at(schedule, &queue->match, i);

		ceiling_charge(&limit->iops, 1, now);
		turns_take(&limit->iops.turns, class, 1 / weight);
		if (queue->has_data) {
			ceiling_charge(&limit->rate, ticket->data, now);
			turns_take(&limit->rate.turns, class, ticket->data / weight);
		}
		limit->stats.calls++;
		limit->stats.delayed += clock_seconds(now - ticket->since);
	}
	turns_take(&queue->road->turns, class, ticket->load.bytes / weight);
	note_pace(pace_of(schedule, queue), ticket, now);
}

void
schedule_take(struct schedule *schedule, struct ticket *ticket, int64_t now)
{
	struct road *road = ticket->queue->road;

	charge(schedule, ticket, now);
	schedule_cancel(schedule, ticket);
	TAILQ_INSERT_TAIL(&road->tickets, ticket, entry);
	road->used.calls++;
	road->used.bytes += ticket->load.bytes;
	ticket->on_road = true;
	ticket->since = now;
}

struct ticket *
schedule_next(struct schedule *schedule, int64_t now)
{
	struct queue *queue, *best = NULL;
	struct ticket *ticket;

	TAILQ_FOREACH(queue, &schedule->queues, entry)
		if (may_go(schedule, queue, now) &&
		    (best == NULL || precedes(schedule, queue, best)))
			best = queue;
	if (best == NULL)
		return NULL;
	ticket = TAILQ_FIRST(&best->tickets);
	schedule_take(schedule, ticket, now);
	return ticket;
}

void
schedule_end(struct schedule *schedule, struct ticket *ticket, uint32_t data_moved)
{
	struct match match;

	if (ticket->on_road)
		leave_road(road_at(schedule, ticket->export, ticket->load.io_class), ticket);
	classes_match(schedule->classes, ticket->caller, &match);
	for (unsigned i = 0; i < match.count; i++) {
		struct limit *limit = limit_at(schedule, &match, i);

		ceiling_refund(&limit->rate, ticket->data - MIN(data_moved, ticket->data));
		limit->stats.bytes += data_moved;
	}
}

/* A queue always has room for one call. One that filled up while it was alone is over its part. */
static bool
is_overfull(const struct schedule *schedule, const struct ticket *ticket, uint64_t room)
{
	const struct queue *queue = ticket->queue;

	return queue->memory > ticket->memory &&
	       (queue->memory > room / schedule->queue_count || schedule->memory > room / 2 * 3 ||
		queue->backlog > MAX_BACKLOG);
}

/*
 * With nobody to make way for, it is better to have the front stop reading: a queue may run dry
 * long before a retry comes. Within a class, only a ceiling is a reason to make way.
 */
static bool
hinders_others(const struct schedule *schedule, const struct ticket *ticket, int64_t now)
{
	return time_under(schedule, ticket, ticket->queue->match.personal) > 0 ||
	       company_is_mixed(&schedule->company, COMPANY_MEMORY, now) ||
	       (ticket->in_company && !ceilings_are_open(schedule, ticket->queue, now));
}

/* Retries that came back all at once would be refused again, and leave the queue dry meanwhile. */
static int64_t
plan_retry(const struct schedule *schedule, const struct ticket *ticket, int64_t now)
{
	struct pace *pace = pace_of(schedule, ticket->queue);
	int64_t gap = time_under(schedule, ticket, ticket->queue->match.count);
	int64_t deferral = MAX(pace->recalled_at - now, 0);

	if (deferral > SCHEDULE_MAX_DEFERRAL)
		return SCHEDULE_MAX_DEFERRAL;
	if (pace->bytes > 0) {
		double seconds = ticket->load.bytes * pace->seconds / pace->bytes / RECALL_HASTE;

		gap = MAX(gap, (int64_t)(MIN(seconds, 1) * SECOND));
	}
	pace->recalled_at = now + deferral + gap;
	return deferral;
}

bool
schedule_refuses(struct schedule *schedule, struct ticket *ticket, uint64_t room, int64_t now,
		 int64_t *deferral)
{
	const struct match *match = &ticket->queue->match;

	if (ticket->memory == 0 || !is_overfull(schedule, ticket, room) ||
	    !hinders_others(schedule, ticket, now))
		return false;
	*deferral = plan_retry(schedule, ticket, now);
	for (unsigned i = 0; i < match->count && !ticket->front_retries; i++)
		limit_at(schedule, match, i)->stats.jukeboxes++;
	schedule_cancel(schedule, ticket);
	return true;
}

uint64_t
schedule_allowance(const struct schedule *schedule, const struct credential *caller,
		   uint32_t call_size)
{
	uint64_t least = UINT64_MAX;
	struct match match;

	classes_match(schedule->classes, caller, &match);
	for (unsigned i = 0; i < match.personal; i++) {
		const struct limit *limit = limit_at(schedule, &match, i);

		if (limit->rate.per_second != CONFIG_UNLIMITED)
			least = MIN(least, limit->rate.per_second);
		if (limit->iops.per_second != CONFIG_UNLIMITED)
			least = MIN(least, limit->iops.per_second * call_size);
	}
	return least != UINT64_MAX ? least : CONFIG_UNLIMITED;
}

const struct limit_stats *
schedule_stats(const struct schedule *schedule, size_t index)
{
	return index < schedule->limit_count ? &schedule->limits[index].stats : NULL;
}
