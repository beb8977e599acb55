#include "proxy/tasks/tasks.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/jobs.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/meta/meta.h"
#include "proxy/tasks/order.h"

#define MAX_TASKS 16
#define KEPT_FOR_ROOT 4
#define MAX_TASKS_OF_A_USER 4
#define REPORT_INTERVAL (200 * MILLISECOND)

#define STOPPING "nfsplusd is stopping; try again once it is back"

struct ticket {
	struct task task;
	LIST_ENTRY(ticket) entry;
	struct tasks *tasks;
	struct visitor *visitor; /* NULL once it has left */
	uint32_t owner;          /* the peer, whoever it acts for */
	struct event *report;
};

struct tasks {
	struct event_base *base;
	struct service *service;
	task_assigner *assign;
	void *context;
	struct mailbox *ended;
	struct jobs *sweeper;
	LIST_HEAD(, ticket) tickets;
	bool stopped;
};

static void
on_report(evutil_socket_t fd, short what, void *argument)
{
	struct ticket *ticket = argument;

	(void)fd, (void)what;
	if (ticket->visitor != NULL)
		visitor_inform(ticket->visitor, order_progress(&ticket->task));
}

static void
on_left(void *argument)
{
	struct ticket *ticket = argument;

	ticket->visitor = NULL;
	ticket->task.cancelled = true;
}

static void
close_ticket(void *argument)
{
	struct ticket *ticket = argument;

	if (ticket->visitor != NULL)
		visitor_reply(ticket->visitor, order_result(&ticket->task));
	LIST_REMOVE(ticket, entry);
	event_free(ticket->report);
	order_clear(&ticket->task);
	free(ticket);
}

static void
sweep(void *argument)
{
	const struct ticket *ticket = argument;

	metacache_sweep(meta_cache(ticket->tasks->service->meta));
}

static void
take_back(void *argument)
{
	struct ticket *ticket = argument;

	if (ticket->task.kind == TASK_DROP && !ticket->tasks->stopped)
		jobs_add(ticket->tasks->sweeper, sweep, close_ticket, ticket);
	else
		close_ticket(ticket);
}

static void
on_ended(struct task *task)
{
	struct ticket *ticket = CONTAINER_OF(task, struct ticket, task);

	mailbox_post(ticket->tasks->ended, take_back, ticket);
}

static const char *
why_no_room(const struct tasks *tasks, uint32_t owner)
{
	const struct ticket *ticket;
	unsigned all = 0, own = 0;

	if (tasks->stopped)
		return STOPPING;
	LIST_FOREACH(ticket, &tasks->tickets, entry) {
		all++;
		own += ticket->owner == owner;
	}
	if (owner != 0 && own >= MAX_TASKS_OF_A_USER)
		return "you have too many commands running, or waiting for the NAS; try again once "
		       "one has ended";
	if (all >= (owner == 0 ? MAX_TASKS : MAX_TASKS - KEPT_FOR_ROOT))
		return "too many commands are running, or waiting for the NAS; try again once one "
		       "has ended";
	return NULL;
}

/* Returns why not, or NULL. */
static const char *
admit(struct ticket *ticket, const json_t *request)
{
	const char *refusal;

	if (!visitor_credential(ticket->visitor, &ticket->task.caller))
		return "the kernel does not say who is asking";
	ticket->owner = ticket->task.caller.uid;
	if ((refusal = why_no_room(ticket->tasks, ticket->owner)) != NULL)
		return refusal;
	return order_read(&ticket->task, request, ticket->tasks->service->config);
}

bool
tasks_serve(struct tasks *tasks, struct visitor *visitor, const char *command,
	    const json_t *request)
{
	struct timeval interval = clock_timeval(REPORT_INTERVAL);
	struct ticket *ticket;
	enum task_kind kind;
	const char *refusal;

	if (!order_kind(command, &kind))
		return false;
	ticket = NEW(struct ticket);
	ticket->task.kind = kind;
	ticket->task.ended = on_ended;
	ticket->tasks = tasks;
	ticket->visitor = visitor;
	if ((refusal = admit(ticket, request)) != NULL) {
		visitor_refuse(visitor, refusal);
		order_clear(&ticket->task);
		free(ticket);
		return true;
	}
	LIST_INSERT_HEAD(&tasks->tickets, ticket, entry);
	ticket->report = must(event_new(tasks->base, -1, EV_PERSIST, on_report, ticket));
	event_add(ticket->report, &interval);
	visitor_keep(visitor, on_left, ticket);
	tasks->assign(tasks->context, &ticket->task);
	return true;
}

void
tasks_stop(struct tasks *tasks)
{
	struct ticket *ticket;

	tasks->stopped = true;
	LIST_FOREACH(ticket, &tasks->tickets, entry) {
		if (ticket->visitor != NULL)
			visitor_refuse(ticket->visitor, STOPPING);
		on_left(ticket);
	}
}

struct tasks *
tasks_new(struct event_base *base, struct service *service, task_assigner *assign, void *context)
{
	struct tasks *tasks = NEW(struct tasks);

	*tasks = (struct tasks){
		.base = base, .service = service, .assign = assign, .context = context
	};
	tasks->ended = mailbox_new(base);
	tasks->sweeper = jobs_new(base, "sweep");
	return tasks;
}

void
tasks_free(struct tasks *tasks)
{
	mailbox_free(tasks->ended);
	/* A sweep can be long, but waits for nothing. */
	while (!jobs_free(tasks->sweeper))
		continue;
	assert(LIST_EMPTY(&tasks->tickets));
	free(tasks);
}
