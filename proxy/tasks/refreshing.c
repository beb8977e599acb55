/*
 * The command that refreshes on this host, and then tells the cluster's others:
 *
 *   {"command": "refresh-cluster", "paths": [...]}
 */
#include "proxy/invalidation/broadcast.h"
#include "proxy/tasks/ticket.h"

static struct inval_export *
feed_of(const struct ticket *ticket, const struct target *target)
{
	const struct service *service = ticket->tasks->service;

	return invalidation_find_export(service->cluster, &service->exports[target->export]);
}

static const char *
read_broadcast(struct ticket *ticket, const json_t *request)
{
	struct task *task = &ticket->task;

	(void)request;
	if (ticket->owner != 0)
		return "only root may refresh the whole cluster";
	ticket->broadcast = cluster_refresh_new();
	for (size_t i = 0; i < task->target_count; i++) {
		struct target *target = &task->targets[i];

		if (target->state == TARGET_FAILED)
			continue;
		if (feed_of(ticket, target) != NULL) {
			cluster_refresh_add_export(ticket->broadcast, feed_of(ticket, target));
		} else {
			target->state = TARGET_FAILED;
			target->cause = "its export has no cluster_name in the conf file";
		}
	}
	return NULL;
}

static enum step_result
step_broadcast(struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->task.target_count; i++) {
		const struct target *target = &ticket->task.targets[i];

		if (target->handle.size > 0)
			cluster_refresh_add_object(feed_of(ticket, target), &target->handle,
						   target->type);
	}
	return STEP_DONE;
}

static enum step_result
step_await_published(struct ticket *ticket)
{
	return cluster_refresh_poll(ticket->broadcast, &ticket->refusal) ? STEP_DONE : STEP_AGAIN;
}

/* It has a name of its own, which a daemon that knows no cluster refuses. */
const struct command refresh_cluster_command = {
	.name = "refresh-cluster",
	.asks_nas = true,
	.kind = TASK_REFRESH,
	.read = read_broadcast,
	.steps = { step_work, step_broadcast, step_await_published },
};
