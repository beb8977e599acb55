/*
 * The command that loads data into the cluster's tier. The client has measured it first:
 *
 *   {"command": "share", "paths": [...], "pass": "first", "total_bytes": 1000}
 *
 * The first pass leaves to other hosts what they have claimed, so that all fetch at once. The
 * "last" waits for those, and fetches what they have left. A "check" only counts, and "fit" only
 * says whether the others would be refused.
 */
#include "proxy/cluster/cluster.h"
#include "proxy/tasks/ticket.h"

static const char *
read_share(struct ticket *ticket, const json_t *request)
{
	static const char *const passes[] = { [SHARE_MODE_FIRST_PASS] = "first",
					      [SHARE_MODE_LAST_PASS] = "last",
					      [SHARE_MODE_CHECK] = "check" };
	const struct service *service = ticket->tasks->service;
	const char *pass = json_string_value(json_object_get(request, "pass"));
	struct task *task = &ticket->task;

	if (ticket->owner != 0)
		return "only root may use --cluster";
	if (service->cluster == NULL)
		return "the conf file has no [cluster]";
	for (enum share_mode each = SHARE_MODE_FIRST_PASS; pass != NULL && each <= SHARE_MODE_CHECK;
	     each++)
		if (strcmp(pass, passes[each]) == 0)
			task->sharing = each;
	if (task->sharing == SHARE_MODE_NONE && (pass == NULL || strcmp(pass, "fit") != 0))
		return "\"pass\" must be fit, first, last or check";
	if (cluster_capacity(service->cluster) == 0)
		return "the cluster's engine does not answer; see nfsplus-status";
	ticket->total_bytes = (uint64_t)json_integer_value(json_object_get(request, "total_bytes"));
	for (struct target *target = task->targets; target < task->targets + task->target_count;
	     target++) {
		if (target->state == TARGET_PENDING &&
		    service->config->exports[target->export].cluster_name == NULL) {
			target->state = TARGET_FAILED;
			target->cause = "its export has no cluster_name in the conf file";
		}
	}
	return NULL;
}

static enum step_result
check_fit(struct ticket *ticket)
{
	uint64_t room = cluster_capacity(ticket->tasks->service->cluster);

	if (ticket->total_bytes <= room)
		return ticket->task.sharing != SHARE_MODE_NONE ? STEP_DONE : STEP_END;
	ticket_tell(ticket, "misfit",
		    json_pack("{s:I, s:I}", "needed_bytes", (json_int_t)ticket->total_bytes,
			      "limit_bytes", (json_int_t)room));
	return STEP_END;
}

const struct command share_command = {
	.name = "share",
	.asks_nas = true,
	.kind = TASK_LOAD,
	.read = read_share,
	.steps = { check_fit, step_work },
};
