/* The commands that send each batch of paths once: refresh, drop and warm --metadata-only. */
#include "proxy/cli/commands.h"
#include "proxy/cli/session.h"
#include "proxy/cli/tally.h"

static void
send_batch(void *context, const struct batch *batch)
{
	const struct session *session = context;
	const char *command = session->options->cluster ? "refresh-cluster" : session->command;
	json_t *request = json_pack("{s:s, s:O}", "command", command, "paths", batch->paths);
	json_t *result = session_ask(session, request, batch->last);

	tally_result(result, batch->typed);
	json_decref(result);
}

static int
run(const struct options *options, const char *command)
{
	struct session session;

	options_need_paths(options, command);
	options_refuse_data(options);
	session = session_begin(options, command);
	session_gather(&session, send_batch, &session);
	session_end(&session);
}

int
command_warm_metadata(const struct options *options)
{
	if (options->cluster)
		options_refuse(options,
			       "--cluster shares file data, so it takes no --metadata-only");
	return run(options, "warm");
}

int
command_refresh(const struct options *options)
{
	return run(options, "refresh");
}

int
command_drop(const struct options *options)
{
	return run(options, "drop");
}
