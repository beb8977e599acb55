/*
 * The command status, which shows the state of the links or, with --view, which node owns which
 * directory. It runs on the main thread.
 */
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/status_table.h"
#include "proxy/cli/view_table.h"
#include "proxy/lib/escape.h"

static void
print_failure(const struct cmdline *cmdline, const char *path, const char *errmsg)
{
	fprintf(stderr, "%s: no status from %s: %s\n", cmdline->program, ESCAPED(path), errmsg);
	if (cmdline->json) {
		json_t *failure = json_pack("{s:s}", "error", errmsg);

		command_print_json(failure);
		json_decref(failure);
	}
}

/* With --view, the exit code says only whether the reply was understood. */
static enum status_code
view_status_code(const json_t *view)
{
	return json_integer_value(json_object_get(view, "format")) == STATUS_REPLY_FORMAT &&
			       json_is_array(json_object_get(view, "exports"))
		       ? STATUS_CODE_OK
		       : STATUS_CODE_NO_ANSWER;
}

static enum status_code
show_status(const struct cmdline *cmdline, const char *path)
{
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE];
	json_t *status = control_client_query(path, cmdline->view ? "view" : "status",
					      CONTROL_CLIENT_TIMEOUT_MS, errmsg);
	enum status_code code =
		cmdline->view ? view_status_code(status) : status_reply_code(status);

	if (status == NULL)
		print_failure(cmdline, path, errmsg);
	else if (code == STATUS_CODE_NO_ANSWER)
		print_failure(cmdline, path, CONTROL_CLIENT_UNKNOWN_FORMAT);
	else if (cmdline->json)
		command_print_json(status);
	else if (cmdline->view)
		view_table_print(status, stdout);
	else
		status_table_print(status, stdout);
	json_decref(status);
	return code;
}

int
command_status(const struct cmdline *cmdline)
{
	struct config *config;
	int code = EX_CONFIG;
	bool valid;

	cmdline_limit_operands(cmdline, 0);
	if (cmdline->watch && cmdline->view)
		cmdline_usage_error(cmdline, "give --watch or --view, not both");
	/*
	 * Continue despite errors in the conf file. It may be half edited, while the daemon still
	 * runs with the old settings.
	 */
	config = cmdline_load_config(cmdline, &valid);
	if (config != NULL && config->control != NULL)
		code = cmdline->watch ? command_watch(cmdline, config->control)
				      : (int)show_status(cmdline, config->control);
	config_free(config);
	return code;
}
