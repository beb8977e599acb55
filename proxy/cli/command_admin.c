/*
 * The commands that change a running daemon: reload, drain, resume, declare-dead and recheck-nodes.
 * They run on the main thread.
 */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

struct admin_command {
	const char *name;
	const char *server; /* NULL if the command takes none */
	struct config *config;
	json_t *request, *reply;
	double deadline; /* of --timeout, in seconds of clock_now(); or 0 */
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

static _Noreturn void
finish_command(struct admin_command *admin)
{
	json_decref(admin->request);
	json_decref(admin->reply);
	config_free(admin->config);
	summary_exit();
}

/* Tells the user once that locks delay the drain, and exits when --timeout has passed. */
static void
handle_drain_progress(void *context, const json_t *progress)
{
	struct admin_command *admin = context;
	json_int_t calls = field_integer(progress, "calls"),
		   files = field_integer(progress, "files");
	json_int_t locks = field_integer(progress, "locks");
	char text[160];

	if (locks > 0 && !admin->locks_reported) {
		admin->locks_reported = true;
		snprintf(text, sizeof(text),
			 "%lld %s held there, and cannot be moved; waiting until none is", locks,
			 locks == 1 ? "lock is" : "locks are");
		summary_add_message_about(CLI_EXIT_OK, admin->server, text);
	}
	if (admin->deadline == 0 || clock_seconds(clock_now()) < admin->deadline)
		return;
	snprintf(text, sizeof(text),
		 "timed out with %lld call%s in flight and %lld file%s uncommitted%s; it stays "
		 "drained",
		 calls, plural((uint64_t)calls), files, plural((uint64_t)files),
		 locks > 0 ? ", and locks held" : "");
	summary_add_message_about(CLI_EXIT_TIMED_OUT, admin->server, text);
	finish_command(admin);
}

static void
handle_reply(const struct admin_command *admin)
{
	const char *error_text = json_string_value(json_object_get(admin->reply, "error"));
	const char *subject = admin->server != NULL ? admin->server : admin->name;
	const json_t *result = json_object_get(admin->reply, "result");
	const char *save_error = json_string_value(json_object_get(result, "unsaved"));
	json_t *needs_restart = json_object_get(result, "needs_restart");
	json_t *fences = json_object_get(result, "fences");
	char text[CONTROL_CLIENT_ERRMSG_SIZE];

	print_messages(json_object_get(result, "errors"));
	print_messages(json_object_get(result, "warnings"));
	if (error_text != NULL) {
		summary_add_message_about(CLI_EXIT_FAILED, subject,
					  escape_is_printable(error_text) ? error_text
									  : ESCAPED(error_text));
	} else if (json_is_false(json_object_get(result, "reloaded"))) {
		summary_add_message(CLI_EXIT_FAILED,
				    "the conf file is not reloaded, and nothing has changed");
	} else if (save_error != NULL) {
		snprintf(text, sizeof(text),
			 "done, but it will not outlast a restart, as state_dir cannot be written: "
			 "%s",
			 ESCAPED(save_error));
		summary_add_message_about(CLI_EXIT_FAILED, subject, text);
	} else if (needs_restart != NULL) {
		summary_set_field("needs_restart", json_incref(needs_restart));
	} else if (fences != NULL) {
		snprintf(text, sizeof(text), "%lld fence%s ended", json_integer_value(fences),
			 plural((uint64_t)json_integer_value(fences)));
		summary_add_message_about(CLI_EXIT_OK, subject, text);
		summary_set_field("fences", json_incref(fences));
	}
}

static int
run_admin_command(const struct cmdline *cmdline, const char *command, const char *server,
		  uint64_t timeout)
{
	struct admin_command admin = { .name = command,
				       .server = server,
				       .config = cmdline_load_config_quietly(cmdline) };
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE];

	if (admin.config == NULL)
		return EX_CONFIG;
	summary_begin(cmdline, command);
	if (timeout != 0)
		admin.deadline = clock_seconds(clock_now()) + (double)timeout / QUANTITY_SECOND;
	admin.request = json_pack("{s:s, s:s*}", "command", command, "server",
				  server != NULL ? ESCAPED(server) : NULL);
	admin.reply = control_client_follow(admin.config->control, admin.request,
					    handle_drain_progress, &admin, errmsg);
	if (admin.reply != NULL)
		handle_reply(&admin);
	else
		summary_add_message_about(CLI_EXIT_NO_DAEMON, admin.config->control, errmsg);
	finish_command(&admin);
}

int
command_reload(const struct cmdline *cmdline)
{
	cmdline_limit_operands(cmdline, 0);
	return run_admin_command(cmdline, "reload", NULL, 0);
}

int
command_recheck_nodes(const struct cmdline *cmdline)
{
	cmdline_limit_operands(cmdline, 0);
	return run_admin_command(cmdline, "recheck-nodes", NULL, 0);
}

static int
run_on_server(const struct cmdline *cmdline, const char *command)
{
	if (cmdline->operands[0] == NULL)
		cmdline_usage_error(cmdline, "%s needs a SERVER: an address or a host name",
				    command);
	cmdline_limit_operands(cmdline, 1);
	return run_admin_command(cmdline, command, cmdline->operands[0], cmdline->timeout);
}

int
command_drain(const struct cmdline *cmdline)
{
	return run_on_server(cmdline, "drain");
}

int
command_resume(const struct cmdline *cmdline)
{
	return run_on_server(cmdline, "resume");
}

int
command_declare_dead(const struct cmdline *cmdline)
{
	return run_on_server(cmdline, "declare-dead");
}
