/*
 * The command status, which shows the state of the links or, with --view, which node owns which
 * directory. It runs on the main thread.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/status_table.h"
#include "proxy/cli/view_table.h"
#include "proxy/config/mount_entry.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"

/* With --view, the exit code says only whether the reply was understood. */
static enum status_code
view_status_code(const json_t *view)
{
	bool understood = field_integer(view, "format") == STATUS_REPLY_FORMAT &&
			  json_is_array(json_object_get(view, "exports"));

	return understood ? STATUS_CODE_OK : STATUS_CODE_NO_ANSWER;
}

/* Returns the index of the export with the longest name that contains `path`, or else the count. */
static size_t
find_export(const json_t *exports, const char *path)
{
	size_t i, best = json_array_size(exports), longest = 0;
	const json_t *export;

	json_array_foreach(exports, i, export) {
		const char *name = field_text(export, "name");

		if (strlen(name) > longest && path_below(path, name) != NULL) {
			longest = strlen(name);
			best = i;
		}
	}
	return best;
}

/* Removes the exports that nobody has mounted. If the mount table cannot be read, all stay. */
static void
keep_mounted(const struct cmdline *cmdline, json_t *status)
{
	static const char *const health_names[] = { "ok", "degraded", "down" };
	json_t *exports = json_object_get(status, "exports");
	const struct mntent *mount;
	struct mount_table table;
	bool *mounted;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH)) {
		fprintf(stderr, "%s: cannot read %s: %m; judging all exports\n", cmdline->program,
			MOUNT_TABLE_PATH);
		return;
	}
	mounted = must(calloc(json_array_size(exports) + 1, sizeof(bool)));
	while ((mount = mount_table_next(&table)) != NULL) {
		const char *path = mount_entry_source_if_ours(mount, cmdline->config);

		if (path != NULL)
			mounted[find_export(exports, path)] = true;
	}
	mount_table_close(&table);
	for (size_t i = json_array_size(exports); i-- > 0;)
		if (!mounted[i])
			json_array_remove(exports, i);
	free(mounted);
	json_object_set_new(
		status, "health",
		json_string(health_names[MIN(status_reply_code(status), STATUS_CODE_DOWN)]));
}

static enum status_code
show_status(const struct cmdline *cmdline)
{
	const char *socket = cmdline->config->control;
	struct errmsg errmsg = { CONTROL_CLIENT_UNKNOWN_FORMAT }; /* unless the query fails */
	json_t *status = control_client_query(socket, cmdline->view ? "view" : "status",
					      CONTROL_CLIENT_TIMEOUT_MS, &errmsg);
	enum status_code code =
		cmdline->view ? view_status_code(status) : status_reply_code(status);

	if (code != STATUS_CODE_NO_ANSWER && (cmdline->given & OPTION_MOUNTED) != 0) {
		keep_mounted(cmdline, status);
		code = status_reply_code(status);
	}
	if (code == STATUS_CODE_NO_ANSWER) {
		fprintf(stderr, "%s: no status from %s: %s\n", cmdline->program, ESCAPED(socket),
			errmsg.text);
		if (cmdline->json)
			command_print_json(json_pack("{s:s}", "error", errmsg.text));
	} else if (cmdline->json) {
		command_print_json(json_incref(status));
	} else if (cmdline->view) {
		view_table_print(status);
	} else {
		status_table_print(status, stdout);
	}
	json_decref(status);
	return code;
}

int
command_status(struct cmdline *cmdline)
{
	cmdline_limit_operands(cmdline, 0);
	if (cmdline->watch && cmdline->view)
		cmdline_usage_error(cmdline, "give --watch or --view, not both");
	if ((cmdline->given & OPTION_MOUNTED) != 0 && (cmdline->watch || cmdline->view))
		cmdline_usage_error(cmdline, "--mounted goes with neither --watch nor --view");
	cmdline_load_config(cmdline, CONF_ERRORS_PRINT);
	return cmdline->watch ? command_watch(cmdline) : (int)show_status(cmdline);
}
