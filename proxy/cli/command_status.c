/*
 * The command status, which shows the state of the links or, with --view, which node owns which
 * directory. It runs on the main thread.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/status_table.h"
#include "proxy/config/mount_entry.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"

#define LINE_WIDTH 80
#define OWNERS_WIDTH 16
#define CELL_SIZE 64

/* In the tables of --view the directory comes last, so that a long name shifts no column. */
#define RULE_ROW "%-*s  "
#define LEARNED_ROW "%-*s  %8s  %8s  "

/* The daemon has escaped the names already, and doing so again would double their backslashes. */
static void
print_text(const char *text)
{
	char escaped[ESCAPE_SIZE(PATH_MAX)];

	fputs(escape_is_printable(text) ? text : escape_string(escaped, sizeof(escaped), text),
	      stdout);
}

static void
print_node(const json_t *node)
{
	const json_t *servers = json_object_get(node, "servers"), *server;
	int indent = printf("%-4lld  %-5s  ", field_integer(node, "node"),
			    field_is_true(node, "up") ? "up" : "down");
	size_t i, column = (size_t)indent;

	json_array_foreach(servers, i, server) {
		size_t length = json_string_length(server);

		if (i > 0 && column + 1 + length > LINE_WIDTH) {
			printf("\n%*s", indent, "");
			column = (size_t)indent;
		} else if (i > 0) {
			putchar(' ');
			column++;
		}
		print_text(length > 0 ? json_string_value(server) : "");
		column += length;
	}
	putchar('\n');
}

/* Lists the owners' node numbers. Those that do not fit are summarized as "+N". */
static const char *
format_owners(const json_t *owners, const char *none, char cell[CELL_SIZE])
{
	size_t count = json_array_size(owners), used = 0;

	for (size_t i = 0; i < count; i++) {
		size_t width = OWNERS_WIDTH - (i + 1 < count ? strlen(" +255") : 0);
		char number[CELL_SIZE];

		snprintf(number, sizeof(number), "%lld",
			 json_integer_value(json_array_get(owners, i)));
		if (used + (i > 0) + strlen(number) > width) {
			snprintf(cell + used, CELL_SIZE - used, " +%zu", count - i);
			break;
		}
		used += (size_t)snprintf(cell + used, CELL_SIZE - used, "%s%.*s", i > 0 ? "," : "",
					 OWNERS_WIDTH, number);
	}
	return count > 0 ? cell : none;
}

static void
print_rule(const json_t *rule)
{
	char cell[CELL_SIZE];

	printf(RULE_ROW, OWNERS_WIDTH,
	       format_owners(json_object_get(rule, "owners"), "none", cell));
	print_text(field_text(rule, "path"));
	putchar('\n');
}

static bool
is_owner(const json_t *dir, const json_t *node)
{
	const json_t *owners = json_object_get(dir, "owners"), *owner;
	size_t i;

	json_array_foreach(owners, i, owner)
		if (json_equal(owner, node))
			return true;
	return false;
}

/*
 * Formats the time of the fastest node. With of_others, it considers only the nodes that are not
 * owners, and gives "-" if there are no owners.
 */
static const char *
format_time(const json_t *dir, bool of_others, char cell[CELL_SIZE])
{
	const json_t *times = json_object_get(dir, "times"), *time;
	double fastest = 0;
	size_t i;

	json_array_foreach(times, i, time) {
		double ms = field_number(time, "ms");

		if (!(of_others && is_owner(dir, json_object_get(time, "node"))) &&
		    (fastest <= 0 || ms < fastest))
			fastest = ms;
	}
	if (fastest <= 0 || (of_others && json_array_size(json_object_get(dir, "owners")) == 0))
		return "-";
	snprintf(cell, CELL_SIZE, "%.*f ms", fastest < 0.995 ? 2 : fastest < 9.95 ? 1 : 0, fastest);
	return cell;
}

static void
print_learned(const json_t *dir)
{
	char owners[CELL_SIZE], fastest[CELL_SIZE], others[CELL_SIZE];
	const char *none = field_is_true(dir, "complete") ? "any" : "learning";
	const char *path = field_text(dir, "path");

	printf(LEARNED_ROW "%9lld  ", OWNERS_WIDTH,
	       format_owners(json_object_get(dir, "owners"), none, owners),
	       format_time(dir, false, fastest), format_time(dir, true, others),
	       field_integer(dir, "calls"));
	print_text(*path != '\0' ? path : "(not named)");
	putchar('\n');
}

static void
print_export_view(const json_t *export)
{
	const json_t *nodes = json_object_get(export, "nodes");
	const json_t *rules = json_object_get(export, "rules");
	const json_t *learned = json_object_get(export, "learned"), *item;
	size_t i;

	print_text(field_text(export, "name"));
	fputs("  routing: ", stdout);
	print_text(field_text(export, "routing"));
	puts("\nNODE  STATE  SERVERS");
	json_array_foreach(nodes, i, item)
		print_node(item);
	if (json_array_size(rules) > 0)
		printf("\n" RULE_ROW "DIRECTORY\n", OWNERS_WIDTH, "OWNERS BY RULE");
	json_array_foreach(rules, i, item)
		print_rule(item);
	if (json_array_size(learned) > 0)
		printf("\n" LEARNED_ROW "%9s  DIRECTORY\n", OWNERS_WIDTH, "OWNERS INFERRED",
		       "FASTEST", "OTHERS", "CALLS");
	json_array_foreach(learned, i, item)
		print_learned(item);
}

/* With --view, the exit code says only whether the reply was understood. */
static enum status_code
view_status_code(const json_t *view)
{
	bool understood = field_integer(view, "format") == STATUS_REPLY_FORMAT &&
			  json_is_array(json_object_get(view, "exports"));

	return understood ? STATUS_CODE_OK : STATUS_CODE_NO_ANSWER;
}

static void
print_view(const json_t *view)
{
	const json_t *export;
	size_t i;

	json_array_foreach(json_object_get(view, "exports"), i, export) {
		if (i > 0)
			putchar('\n');
		print_export_view(export);
	}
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

/* Removes the exports that nobody has mounted. Without a mount table, each may be, and all stay. */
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
		print_view(status);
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
