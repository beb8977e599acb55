/* The commands that change a running daemon: reload, drain, resume, declare-dead and recheck-nodes.
 */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "proxy/base/clock.h"
#include "proxy/base/plural.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/tally.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

struct order {
	const char *command;
	const char *server; /* or NULL */
	struct config *config;
	json_t *request, *reply;
	double deadline; /* or 0 */
	bool told_of_locks;
};

static void
say_all(const json_t *lines)
{
	const json_t *line;
	size_t i;

	json_array_foreach(lines, i, line)
		if (json_is_string(line) && escape_is_printable(json_string_value(line)))
			tally_say(TALLY_OK, json_string_value(line));
}

static _Noreturn void
end(struct order *order)
{
	json_decref(order->request);
	json_decref(order->reply);
	config_free(order->config);
	tally_end();
}

static void
on_progress(void *context, const json_t *progress)
{
	struct order *order = context;
	json_int_t calls = integer_of(progress, "calls"), files = integer_of(progress, "files");
	json_int_t locks = integer_of(progress, "locks");
	char text[160];

	if (locks > 0 && !order->told_of_locks) {
		order->told_of_locks = true;
		snprintf(text, sizeof(text),
			 "%lld %s held there, and cannot be moved; waiting until none is", locks,
			 locks == 1 ? "lock is" : "locks are");
		tally_fail(TALLY_OK, order->server, text);
	}
	if (order->deadline == 0 || clock_seconds(clock_now()) < order->deadline)
		return;
	snprintf(text, sizeof(text),
		 "timed out with %lld call%s in flight and %lld file%s uncommitted%s; it stays "
		 "drained",
		 calls, plural((uint64_t)calls), files, plural((uint64_t)files),
		 locks > 0 ? ", and locks held" : "");
	tally_fail(TALLY_TIMED_OUT, order->server, text);
	end(order);
}

static void
take_reply(const struct order *order)
{
	const char *refusal = json_string_value(json_object_get(order->reply, "error"));
	const char *subject = order->server != NULL ? order->server : order->command;
	const json_t *result = json_object_get(order->reply, "result");
	const char *unsaved = json_string_value(json_object_get(result, "unsaved"));
	json_t *needs_restart = json_object_get(result, "needs_restart");
	json_t *fences = json_object_get(result, "fences");
	char text[CONTROL_CAUSE_SIZE];

	say_all(json_object_get(result, "errors"));
	say_all(json_object_get(result, "warnings"));
	if (refusal != NULL) {
		tally_fail(TALLY_FAILED, subject,
			   escape_is_printable(refusal) ? refusal : ESCAPED(refusal));
	} else if (json_is_false(json_object_get(result, "reloaded"))) {
		tally_say(TALLY_FAILED, "the conf file is not reloaded, and nothing has changed");
	} else if (unsaved != NULL) {
		snprintf(text, sizeof(text),
			 "done, but it will not outlast a restart, as state_dir cannot be written: "
			 "%s",
			 ESCAPED(unsaved));
		tally_fail(TALLY_FAILED, subject, text);
	} else if (needs_restart != NULL) {
		tally_report("needs_restart", json_incref(needs_restart));
	} else if (fences != NULL) {
		snprintf(text, sizeof(text), "%lld fence%s ended", json_integer_value(fences),
			 plural((uint64_t)json_integer_value(fences)));
		tally_fail(TALLY_OK, subject, text);
		tally_report("fences", json_incref(fences));
	}
}

static int
run(const struct options *options, const char *command, const char *server, uint64_t timeout)
{
	struct order order = { .command = command,
			       .server = server,
			       .config = conf_file_for_socket(options) };
	char cause[CONTROL_CAUSE_SIZE];

	if (order.config == NULL)
		return EX_CONFIG;
	tally_begin(options, command);
	if (timeout != 0)
		order.deadline = clock_seconds(clock_now()) + (double)timeout / QUANTITY_SECOND;
	order.request = json_pack("{s:s, s:s*}", "command", command, "server",
				  server != NULL ? ESCAPED(server) : NULL);
	order.reply =
		control_follow(order.config->control, order.request, on_progress, &order, cause);
	if (order.reply != NULL)
		take_reply(&order);
	else
		tally_fail(TALLY_NO_DAEMON, order.config->control, cause);
	end(&order);
}

int
command_reload(const struct options *options)
{
	options_refuse_operands(options);
	return run(options, "reload", NULL, 0);
}

int
command_recheck_nodes(const struct options *options)
{
	options_refuse_operands(options);
	return run(options, "recheck-nodes", NULL, 0);
}

static int
run_on_server(const struct options *options, const char *command, bool waits)
{
	struct options rest = *options;

	if (options->operands[0] == NULL)
		options_refuse(options, "%s needs a SERVER: an address or a host name", command);
	rest.operands++;
	rest.timeout = waits ? 0 : options->timeout;
	options_refuse_operands(&rest);
	return run(options, command, options->operands[0], options->timeout);
}

int
command_drain(const struct options *options)
{
	return run_on_server(options, "drain", true);
}

int
command_resume(const struct options *options)
{
	return run_on_server(options, "resume", false);
}

int
command_declare_dead(const struct options *options)
{
	return run_on_server(options, "declare-dead", false);
}
