/*
 * The commands refresh, drop and warm --metadata-only, which send each batch of paths to the
 * daemon. None changes anything unless all its paths are good. They run on the main thread.
 */
#include "proxy/cli/commands.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"

/* Returns true if the daemon has refused the batch. */
static bool
send_batch(const struct task_client *client, size_t index, bool check_only)
{
	struct path_batch batch = task_client_batch(client, index);
	json_t *request = task_client_request(
		client->cmdline->cluster ? "refresh-cluster" : client->cmdline->command, &batch);
	json_t *result;
	bool refused;

	json_object_set_new(request, "check", json_boolean(check_only));
	result = task_client_call(client, request, batch.last);
	refused = field_is_true(result, "refused");
	if (!check_only || refused)
		summary_add_result(result, batch.typed);
	json_decref(result);
	task_client_free_batch(&batch);
	return refused;
}

/* The daemon refuses a batch with a bad path as a whole, so only later batches need a check. */
int
command_on_paths(struct cmdline *cmdline)
{
	struct task_client client;
	bool refused = false;
	size_t count;

	cmdline_require_paths(cmdline);
	client = task_client_begin(cmdline);
	count = task_client_read_paths(&client);
	for (size_t i = 1; i < count; i++)
		refused |= send_batch(&client, i, true);
	if (refused || (count > 0 && send_batch(&client, 0, false)))
		task_client_refuse(&client);
	for (size_t i = 1; i < count; i++)
		send_batch(&client, i, false);
	task_client_end(&client);
}
