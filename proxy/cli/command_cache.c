/* The commands that send each batch of paths once: refresh, drop and warm --metadata-only. */
#include "proxy/cli/commands.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"

static void
send_batch(void *context, const struct path_batch *batch)
{
	const struct task_client *client = context;
	const char *command = client->cmdline->cluster ? "refresh-cluster" : client->command;
	json_t *request = json_pack("{s:s, s:O}", "command", command, "paths", batch->paths);
	json_t *result = task_client_call(client, request, batch->last);

	summary_add_result(result, batch->typed);
	json_decref(result);
}

static int
run_path_command(const struct cmdline *cmdline, const char *command)
{
	struct task_client client;

	cmdline_require_paths(cmdline, command);
	cmdline_reject_warm_options(cmdline);
	client = task_client_begin(cmdline, command);
	task_client_for_each_batch(&client, send_batch, &client);
	task_client_end(&client);
}

int
command_warm_metadata(const struct cmdline *cmdline)
{
	if (cmdline->cluster)
		cmdline_usage_error(cmdline,
				    "--cluster shares file data, so it takes no --metadata-only");
	return run_path_command(cmdline, "warm");
}

int
command_refresh(const struct cmdline *cmdline)
{
	return run_path_command(cmdline, "refresh");
}

int
command_drop(const struct cmdline *cmdline)
{
	return run_path_command(cmdline, "drop");
}
