#include "proxy/tasks/tasks.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/invalidation/broadcast.h"
#include "proxy/tasks/order.h"
#include "proxy/tasks/ticket.h"

/* These count apart for the commands that ask the NAS, so that its failure holds up no other. */
#define MAX_TASKS 16
#define KEPT_FOR_ROOT 4
#define MAX_TASKS_OF_A_USER 4

#define REPORT_INTERVAL (200 * MILLISECOND)
#define RETRY_INTERVAL (10 * MILLISECOND)
#define TICK SECOND

#define STOPPING "nfsplusd is stopping; try again once it is back"

static const struct command refresh_command = {
	.name = "refresh",
	.asks_nas = true,
	.kind = TASK_REFRESH,
	.steps = { step_work },
};

static const struct command warm_command = {
	.name = "warm",
	.asks_nas = true,
	.kind = TASK_WARM,
	.steps = { step_work },
};

static const struct command *const commands[] = {
	&refresh_command,  &refresh_cluster_command, &drop_command, &warm_command,
	&measure_command,  &enrol_command,           &load_command, &unpin_command,
	&datasets_command, &share_command,           NULL,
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
reply(struct ticket *ticket)
{
	if (ticket->refusal != NULL) {
		visitor_refuse(ticket->visitor, ticket->refusal);
		return;
	}
	if (ticket->command->asks_nas) {
		json_t *result = order_result(&ticket->task);

		json_object_update(ticket->result, result);
		json_decref(result);
	}
	visitor_reply(ticket->visitor, must(json_pack("{s:O}", "result", ticket->result)));
}

static void
close_ticket(struct ticket *ticket)
{
	if (ticket->command->close != NULL)
		ticket->command->close(ticket);
	if (ticket->visitor != NULL)
		reply(ticket);
	LIST_REMOVE(ticket, entry);
	event_free(ticket->report);
	event_free(ticket->retry);
	json_decref(ticket->result);
	if (ticket->broadcast != NULL)
		cluster_refresh_free(ticket->broadcast);
	free(ticket->census);
	order_clear(&ticket->task);
	free(ticket);
}

static void
take_steps(struct ticket *ticket)
{
	struct timeval interval = clock_timeval(RETRY_INTERVAL);
	enum step_result result = STEP_DONE;

	while (result == STEP_DONE && *ticket->step != NULL && !ticket->tasks->stopped)
		if ((result = (*ticket->step)(ticket)) != STEP_AGAIN)
			ticket->step++;
	if (result == STEP_AGAIN && !ticket->task.cancelled)
		evtimer_add(ticket->retry, &interval);
	else if (result != STEP_LENT)
		close_ticket(ticket);
}

static void
take_back(void *ticket)
{
	take_steps(ticket);
}

static void
on_retry(evutil_socket_t fd, short what, void *ticket)
{
	(void)fd, (void)what;
	take_steps(ticket);
}

static void
on_ended(struct task *task)
{
	struct ticket *ticket = CONTAINER_OF(task, struct ticket, task);

	mailbox_post(ticket->tasks->ended, take_back, ticket);
}

void
ticket_tell(struct ticket *ticket, const char *key, json_t *value)
{
	json_object_set_new(ticket->result, key, must(value));
}

enum step_result
ticket_sweep(struct ticket *ticket, void (*work)(void *ticket))
{
	workqueue_add(ticket->tasks->sweeper, work, take_back, ticket);
	return STEP_LENT;
}

static void
do_nothing(void *unused)
{
	(void)unused;
}

void
tasks_sweep(struct tasks *tasks, void (*work)(void *), void *argument)
{
	workqueue_add(tasks->sweeper, work, do_nothing, argument);
}

enum step_result
step_work(struct ticket *ticket)
{
	ticket->tasks->assign(ticket->tasks->context, &ticket->task);
	return STEP_LENT;
}

enum step_result
step_await_loaded(struct ticket *ticket)
{
	return blocks_loaded(ticket->tasks->service->blocks) ? STEP_DONE : STEP_AGAIN;
}

static void
take_census(void *argument)
{
	const struct ticket *ticket = argument;

	blocks_count_datasets(ticket->tasks->service->blocks, ticket->census);
}

enum step_result
step_census(struct ticket *ticket)
{
	ticket->census = NEW(struct dataset_usage);
	return ticket_sweep(ticket, take_census);
}

enum step_result
step_await_barrier(struct ticket *ticket)
{
	struct blocks *blocks = ticket->tasks->service->blocks;

	if (ticket->barrier == 0)
		ticket->barrier = blocks_barrier(blocks);
	return blocks_barrier_passed(blocks, ticket->barrier) ? STEP_DONE : STEP_AGAIN;
}

enum step_result
step_await_saved(struct ticket *ticket)
{
	int error = 0;

	if (ticket->save != 0 && !state_file_save_done(ticket->tasks->store, ticket->save, &error))
		return STEP_AGAIN;
	if (error != 0)
		ticket_tell(ticket, "unsaved", json_string(ERROR_TEXT(error)));
	return STEP_DONE;
}

static const char *
why_no_room(const struct tasks *tasks, uint32_t owner, bool asks_nas)
{
	const struct ticket *ticket;
	unsigned all = 0, own = 0;

	if (tasks->stopped)
		return STOPPING;
	LIST_FOREACH(ticket, &tasks->tickets, entry) {
		if (ticket->command->asks_nas != asks_nas)
			continue;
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
	const struct command *command = ticket->command;
	const char *refusal;

	if (!visitor_credential(ticket->visitor, &ticket->task.caller))
		return "the kernel does not say who is asking";
	ticket->owner = ticket->task.caller.uid;
	if ((refusal = why_no_room(ticket->tasks, ticket->owner, command->asks_nas)) != NULL)
		return refusal;
	refusal = order_read(&ticket->task, request, ticket->tasks->service->config,
			     command->asks_nas);
	return refusal == NULL && command->read != NULL ? command->read(ticket, request) : refusal;
}

bool
tasks_serve(struct tasks *tasks, struct visitor *visitor, const char *command,
	    const json_t *request)
{
	struct timeval interval = clock_timeval(REPORT_INTERVAL);
	struct ticket *ticket;
	const struct command *const *known = commands;
	const char *refusal;

	while (*known != NULL && strcmp((*known)->name, command) != 0)
		known++;
	if (*known == NULL)
		return false;
	ticket = NEW(struct ticket);
	ticket->command = *known;
	ticket->step = ticket->command->steps;
	ticket->task.kind = ticket->command->kind;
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
	ticket->retry = must(evtimer_new(tasks->base, on_retry, ticket));
	ticket->result = must(json_object());
	event_add(ticket->report, &interval);
	visitor_keep(visitor, on_left, ticket);
	take_steps(ticket);
	return true;
}

void
tasks_update(struct tasks *tasks)
{
	pins_release_retired(tasks);
}

bool
tasks_work_in(const struct tasks *tasks, size_t export)
{
	const struct ticket *ticket;

	LIST_FOREACH(ticket, &tasks->tickets, entry)
		for (size_t i = 0; i < ticket->task.target_count; i++)
			if (ticket->task.targets[i].export == export)
				return true;
	return false;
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

static void
on_tick(evutil_socket_t fd, short what, void *tasks)
{
	(void)fd, (void)what;
	pins_expire(tasks);
	warmups_lapse(tasks, clock_now());
}

struct tasks *
tasks_new(struct event_base *base, struct service *service, struct workqueue *disk,
	  task_assigner *assign, void *context)
{
	struct tasks *tasks = NEW(struct tasks);
	struct timeval tick = clock_timeval(TICK);

	tasks->base = base;
	tasks->service = service;
	tasks->assign = assign;
	tasks->context = context;
	tasks->ended = mailbox_new(base);
	tasks->sweeper = workqueue_new(base, "sweep");
	tasks->tick = must(event_new(base, -1, EV_PERSIST, on_tick, tasks));
	event_add(tasks->tick, &tick);
	pins_open(tasks, disk);
	return tasks;
}

void
tasks_free(struct tasks *tasks)
{
	mailbox_free(tasks->ended);
	/* A sweep can be long, but waits for nothing. */
	while (!workqueue_free(tasks->sweeper))
		continue;
	/* Those that are left were about to try a step again. */
	for (struct ticket *at = LIST_FIRST(&tasks->tickets), *next; at != NULL; at = next) {
		next = LIST_NEXT(at, entry);
		close_ticket(at);
	}
	warmups_lapse(tasks, INT64_MAX);
	event_free(tasks->tick);
	state_file_close(tasks->store);
	catalog_clear(&tasks->catalog);
	free(tasks);
}
