/*
 * The commands that change a running daemon: reload, drain, resume, declare-dead and recheck-nodes.
 * They run on the main thread.
 */
#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

struct admin_command {
	const struct cmdline *cmdline;
	const char *subject; /* the server, or the name of a command that takes none */
	int64_t started_at;
	bool locks_reported;
};

static void
print_messages(const json_t *lines)
{
	const json_t *line;
	size_t i;

	json_array_foreach(lines, i, line)
		if (json_is_string(line) && escape_is_printable(json_string_value(line)))
			summary_add_message(CLI_EXIT_OK, json_string_value(line));
}

/* Tells the user once that locks delay the drain, and exits when --timeout has passed. */
static void
handle_drain_progress(void *context, const json_t *progress)
{
	struct admin_command *admin = context;
	json_int_t calls = field_integer(progress, "calls");
	json_int_t files = field_integer(progress, "files");
	json_int_t locks = field_integer(progress, "locks");
	uint64_t timeout = admin->cmdline->timeout;

	if (locks > 0 && !admin->locks_reported) {
		admin->locks_reported = true;
		summary_add_message_about(
			CLI_EXIT_OK, admin->subject,
			"%lld %s held there, and cannot be moved; waiting until none is", locks,
			locks == 1 ? "lock is" : "locks are");
	}
	if (timeout != 0 && (uint64_t)(clock_now() - admin->started_at) >= timeout) {
		summary_add_message_about(CLI_EXIT_TIMED_OUT, admin->subject,
					  "timed out with %lld call%s in flight and %lld file%s "
					  "uncommitted%s; it stays drained",
					  calls, plural((uint64_t)calls), files,
					  plural((uint64_t)files),
					  locks > 0 ? ", and locks held" : "");
		summary_exit();
	}
}

static void
handle_reply(const json_t *reply, const char *subject)
{
	const json_t *result = json_object_get(reply, "result");
	const char *error = field_string(reply, "error"),
		   *unsaved = field_string(result, "unsaved");
	json_t *needs_restart = json_object_get(result, "needs_restart");
	json_t *fences = json_object_get(result, "fences");

	print_messages(json_object_get(result, "errors"));
	print_messages(json_object_get(result, "warnings"));
	if (error != NULL) {
		summary_add_message_about(CLI_EXIT_FAILED, subject, "%s",
					  escape_is_printable(error) ? error : ESCAPED(error));
	} else if (json_is_false(json_object_get(result, "reloaded"))) {
		summary_add_message(CLI_EXIT_FAILED,
				    "the conf file is not reloaded, and nothing has changed");
	} else if (unsaved != NULL) {
		summary_add_message_about(CLI_EXIT_FAILED, subject,
					  "done, but it will not outlast a restart, as state_dir "
					  "cannot be written: %s",
					  ESCAPED(unsaved));
	} else if (needs_restart != NULL) {
		summary_set_field("needs_restart", json_incref(needs_restart));
	} else if (fences != NULL) {
		summary_add_message_about(CLI_EXIT_OK, subject, "%lld fence%s ended",
					  json_integer_value(fences),
					  plural((uint64_t)json_integer_value(fences)));
		summary_set_field("fences", json_incref(fences));
	}
}

static _Noreturn void
run_admin_command(struct cmdline *cmdline, const char *server)
{
	struct admin_command admin = { cmdline,
				       .subject = server != NULL ? server : cmdline->command };
	json_t *request, *reply;
	struct errmsg errmsg;

	cmdline_load_config(cmdline, CONF_ERRORS_IGNORE);
	summary_begin(cmdline);
	admin.started_at = clock_now();
	request = json_pack("{s:s, s:s*}", "command", cmdline->command, "server",
			    server != NULL ? ESCAPED(server) : NULL);
	reply = control_client_follow(cmdline->config->control, request, handle_drain_progress,
				      &admin, &errmsg);
	if (reply == NULL)
		summary_fail(CLI_EXIT_NO_DAEMON, cmdline->config->control, errmsg.text);
	handle_reply(reply, admin.subject);
	json_decref(reply);
	summary_exit();
}

int
command_on_daemon(struct cmdline *cmdline)
{
	cmdline_limit_operands(cmdline, 0);
	run_admin_command(cmdline, NULL);
}

int
command_on_server(struct cmdline *cmdline)
{
	if (cmdline->operands[0] == NULL)
		cmdline_usage_error(cmdline, "%s needs a SERVER: an address or a host name",
				    cmdline->command);
	cmdline_limit_operands(cmdline, 1);
	run_admin_command(cmdline, cmdline->operands[0]);
}
