#include "proxy/limits/stage.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proxy/base/memory.h"

#define POLL MILLISECOND
#define WINDOW_LIFE (10 * MILLISECOND)

/* A link's window of bulk data. The second call is there to start as the first one ends. */
#define BULK_CALLS 2
#define BULK_QUEUE (20 * MILLISECOND)

/* Its window of small calls, and the part of a round trip that earns one more. */
#define SMALL_CALLS 8
#define SMALL_CALL_TIME (25 * MICROSECOND)

struct passage {
	struct ticket ticket;
	struct step step;
	TAILQ_ENTRY(passage) entry;
	SLIST_ENTRY(passage) due_entry;
	struct limit_stage *stage;
	struct request *request;
};

TAILQ_HEAD(passage_list, passage);

struct limit_stage {
	struct stage stage;
	struct limits *limits;
	size_t export;
	struct event_base *base;
	int64_t measured_at; /* the windows */
	struct event *poll, *bell;
	int bell_fd;
	struct passage_list waiting, released;
};

static void
measure_windows(struct limit_stage *stage, int64_t now)
{
	const struct linkset *links = stage->limits->exports[stage->export];
	struct window windows[IO_CLASS_COMMIT] = { 0 };

	if (now - stage->measured_at < WINDOW_LIFE)
		return;
	stage->measured_at = now;
	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];
		int64_t round_trip = link->min_rtt;

		if (link->use != LINK_USE_NORMAL)
			continue;
		windows[IO_CLASS_SMALL].calls +=
			SMALL_CALLS + (unsigned)(round_trip / SMALL_CALL_TIME);
		for (enum io_class io_class = IO_CLASS_READ; io_class <= IO_CLASS_WRITE;
		     io_class++) {
			windows[io_class].calls += BULK_CALLS;
			windows[io_class].bytes +=
				(uint64_t)(link->gauges[io_class].rate *
					   clock_seconds(2 * round_trip + BULK_QUEUE));
		}
	}
	for (enum io_class io_class = 0; io_class < IO_CLASS_COMMIT; io_class++)
		schedule_set_window(stage->limits->schedule, stage->export, io_class,
				    windows[io_class]);
}

/* A bell that has no descriptor, for want of one, is not heard before the next poll. */
static void
ring(struct limit_stage *stage, const struct limit_stage *ringer)
{
	if (stage->base == ringer->base)
		event_active(stage->bell, EV_READ, 0);
	else if (stage->bell_fd >= 0)
		eventfd_write(stage->bell_fd, 1);
}

static bool
is_queued(const struct passage *passage)
{
	return passage->ticket.queue != NULL;
}

static bool
is_free(const struct passage *passage)
{
	return !is_queued(passage) && passage->step.blockers == 0;
}

static void
hand_over(const struct limit_stage *here, struct passage *passage)
{
	struct limit_stage *stage = passage->stage;

	if (TAILQ_EMPTY(&stage->released))
		ring(stage, here);
	TAILQ_REMOVE(&stage->waiting, passage, entry);
	TAILQ_INSERT_TAIL(&stage->released, passage, entry);
}

/*
 * A change whose turn has come waits for the replies to those in its way, but not for their turns,
 * or one user's ceiling would hold up another.
 */
static void
grant(const struct limit_stage *here, struct passage *passage, const struct passage *own,
      int64_t now)
{
	SLIST_HEAD(, passage) due = SLIST_HEAD_INITIALIZER(due);

	SLIST_INSERT_HEAD(&due, passage, due_entry);
	while ((passage = SLIST_FIRST(&due)) != NULL) {
		struct step *step = &passage->step;

		SLIST_REMOVE_HEAD(&due, due_entry);
		if (is_free(passage) && passage != own)
			hand_over(here, passage);
		for (unsigned i = 0; i < passage->step.blockers; i++) {
			struct passage *earlier;

			step = order_earlier(&passage->step, step);
			earlier = CONTAINER_OF(step, struct passage, step);
			if (is_queued(earlier)) {
				schedule_take(here->limits->schedule, &earlier->ticket, now);
				SLIST_INSERT_HEAD(&due, earlier, due_entry);
			}
		}
	}
}

/* Hands the calls whose turn has come to their workers, but for `own`, which is in no list yet. */
static void
release(const struct limit_stage *here, const struct passage *own, int64_t now)
{
	struct ticket *ticket;

	while ((ticket = schedule_next(here->limits->schedule, now)) != NULL)
		grant(here, CONTAINER_OF(ticket, struct passage, ticket), own, now);
}

static void
leave_order(struct passage *passage)
{
	struct limits *limits = passage->stage->limits;
	struct step *step = &passage->step;

	while ((step = order_later(&passage->step, step)) != NULL) {
		struct passage *later = CONTAINER_OF(step, struct passage, step);

		step->blockers--;
		if (is_free(later))
			hand_over(passage->stage, later);
	}
	order_remove(&limits->order, &passage->step);
	if (limits->any_in_order && TAILQ_EMPTY(&limits->order))
		limits->any_in_order = false;
}

static uint32_t
data_moved(const struct passage *passage)
{
	const struct request *request = passage->request;

	if (request->call.proc->id != NFS3_READ)
		return passage->ticket.data;
	return request_succeeded(request) ? request->reply.results.read.READ3res_u.resok.count : 0;
}

static void
on_reply(struct request *request, void *context)
{
	struct passage *passage = context;
	struct limits *limits = passage->stage->limits;

	pthread_mutex_lock(&limits->lock);
	schedule_end(limits->schedule, &passage->ticket, data_moved(passage));
	leave_order(passage);
	release(passage->stage, NULL, clock_now());
	pthread_mutex_unlock(&limits->lock);
	free(passage);
	request_complete(request, request->outcome);
}

static void
send_released(struct limit_stage *stage)
{
	struct passage_list released = TAILQ_HEAD_INITIALIZER(released);

	pthread_mutex_lock(&stage->limits->lock);
	TAILQ_CONCAT(&released, &stage->released, entry);
	pthread_mutex_unlock(&stage->limits->lock);
	for (struct passage *passage = TAILQ_FIRST(&released), *next; passage != NULL;
	     passage = next) {
		next = TAILQ_NEXT(passage, entry);
		request_submit(passage->request, stage->stage.next, on_reply, passage);
	}
}

static void
on_bell(evutil_socket_t fd, short what, void *stage)
{
	eventfd_t rings;

	(void)what;
	if (fd >= 0)
		eventfd_read(fd, &rings);
	send_released(stage);
}

static void
keep_polling(struct limit_stage *stage)
{
	struct timeval delay = clock_timeval(POLL);

	if (!evtimer_pending(stage->poll, NULL))
		evtimer_add(stage->poll, &delay);
}

static void
on_poll(evutil_socket_t fd, short what, void *argument)
{
	struct limit_stage *stage = argument;
	int64_t now;
	bool waits;

	(void)fd, (void)what;
	pthread_mutex_lock(&stage->limits->lock);
	now = clock_now();
	measure_windows(stage, now);
	release(stage, NULL, now);
	waits = !TAILQ_EMPTY(&stage->waiting);
	pthread_mutex_unlock(&stage->limits->lock);
	if (waits)
		keep_polling(stage);
	send_released(stage);
}

static struct passage *
new_passage(struct limit_stage *stage, struct request *request)
{
	struct passage *passage = NEW(struct passage);
	const struct call *call = &request->call;

	passage->stage = stage;
	passage->request = request;
	passage->ticket.caller = &call->caller;
	passage->ticket.export = stage->export;
	passage->ticket.load = meter_call_cost(call);
	passage->ticket.data = proc_is_readdir(call->proc) ? 0 : call_payload_size(call);
	passage->ticket.memory = request->refusable_bytes;
	passage->ticket.in_company = request->contended;
	passage->ticket.front_retries = !proc_retried_after_jukebox(call->proc);
	return passage;
}

static void
admit(struct limit_stage *stage, struct request *request)
{
	struct passage *passage = new_passage(stage, request);
	struct limits *limits = stage->limits;
	bool goes, refused;
	int64_t now;

	request->jukebox_delay = 0;
	pthread_mutex_lock(&limits->lock);
	now = clock_now();
	measure_windows(stage, now);
	schedule_add(limits->schedule, &passage->ticket, now);
	order_add(&limits->order, &passage->step, stage->export, &request->call);
	release(stage, passage, now);
	goes = is_free(passage);
	refused = is_queued(passage) &&
		  schedule_refuses(limits->schedule, &passage->ticket, limits->budget->limit / 4,
				   now, &request->jukebox_delay);
	if (goes || refused) {
		leave_order(passage);
	} else {
		TAILQ_INSERT_TAIL(&stage->waiting, passage, entry);
		limits->any_in_order = !TAILQ_EMPTY(&limits->order);
	}
	pthread_mutex_unlock(&limits->lock);

	if (goes) {
		request_submit(request, stage->stage.next, on_reply, passage);
	} else if (refused) {
		free(passage);
		request_complete_with_status(request, NFS3ERR_JUKEBOX);
	} else {
		keep_polling(stage);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	struct limit_stage *stage = CONTAINER_OF(base, struct limit_stage, stage);

	if (stage->limits->any || stage->limits->any_in_order)
		admit(stage, request);
	else
		request_submit(request, base->next, NULL, NULL);
}

/* Moves a stage's calls to `stopped`. That may release others of its own, so they go one by one. */
static void
withdraw(struct passage_list *list, struct passage_list *stopped)
{
	struct passage *passage;

	while ((passage = TAILQ_FIRST(list)) != NULL) {
		struct schedule *schedule = passage->stage->limits->schedule;

		if (is_queued(passage))
			schedule_cancel(schedule, &passage->ticket);
		else
			schedule_end(schedule, &passage->ticket, 0);
		leave_order(passage);
		TAILQ_REMOVE(list, passage, entry);
		TAILQ_INSERT_TAIL(stopped, passage, entry);
	}
}

static void
destroy(struct stage *base)
{
	struct limit_stage *stage = CONTAINER_OF(base, struct limit_stage, stage);
	struct passage_list stopped = TAILQ_HEAD_INITIALIZER(stopped);
	struct passage *passage, *next;

	pthread_mutex_lock(&stage->limits->lock);
	withdraw(&stage->waiting, &stopped);
	withdraw(&stage->released, &stopped);
	pthread_mutex_unlock(&stage->limits->lock);
	for (passage = TAILQ_FIRST(&stopped); passage != NULL; passage = next) {
		next = TAILQ_NEXT(passage, entry);
		request_complete(passage->request, OUTCOME_STOPPED);
		free(passage);
	}
	event_free(stage->poll);
	event_free(stage->bell);
	if (stage->bell_fd >= 0)
		close(stage->bell_fd);
	free(stage);
}

struct stage *
limit_stage_new(struct limits *limits, size_t export, struct event_base *base, struct stage *next)
{
	struct limit_stage *stage = NEW(struct limit_stage);

	stage->stage = (struct stage){ submit, NULL, destroy, next };
	stage->limits = limits;
	stage->export = export;
	stage->base = base;
	stage->poll = must(evtimer_new(base, on_poll, stage));
	stage->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	stage->bell = must(event_new(base, stage->bell_fd, EV_READ | EV_PERSIST, on_bell, stage));
	if (stage->bell_fd >= 0)
		event_add(stage->bell, NULL);
	TAILQ_INIT(&stage->waiting);
	TAILQ_INIT(&stage->released);
	return &stage->stage;
}
