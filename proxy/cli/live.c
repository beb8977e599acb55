/* The commands that change a running daemon: reload, drain and resume. */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "proxy/base/clock.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/tally.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

struct order {
	const struct options *options;
	const char *command;
	const char *server; /* or NULL */
	struct config *config;
	json_t *request, *reply, *messages;
	double deadline; /* or 0 */
	bool told_of_locks;
};

/* The text is safe to print. */
static void
say(struct order *order, const char *subject, const char *text)
{
	json_t *message = subject != NULL ? json_sprintf("%s: %s", ESCAPED(subject), text)
					  : json_string(text);

	fprintf(stderr, "%s: %s\n", order->options->program, json_string_value(message));
	json_array_append_new(order->messages, message);
}

static void
say_all(struct order *order, const json_t *lines)
{
	const json_t *line;
	size_t i;

	json_array_foreach(lines, i, line)
		if (json_is_string(line) && escape_is_printable(json_string_value(line)))
			say(order, NULL, json_string_value(line));
}

static _Noreturn void
end(struct order *order, enum tally_code code, const char *outcome, json_t *needs_restart)
{
	json_t *summary =
		json_pack("{s:s, s:s, s:o, s:O*}", "command", order->command, "outcome", outcome,
			  "messages", order->messages, "needs_restart", needs_restart);

	if (order->options->json) {
		command_print_json(summary);
	}
	json_decref(summary);
	json_decref(order->request);
	json_decref(order->reply);
	config_free(order->config);
	options_exit(order->options, (int)code);
}

static void
on_progress(void *context, const json_t *progress)
{
	struct order *order = context;
	json_int_t locks = integer_of(progress, "locks");
	char text[160];

	if (locks > 0 && !order->told_of_locks) {
		order->told_of_locks = true;
		snprintf(text, sizeof(text),
			 "%lld %s held there, and cannot be moved; waiting until none is", locks,
			 locks == 1 ? "lock is" : "locks are");
		say(order, order->server, text);
	}
	if (order->deadline == 0 || clock_seconds(clock_now()) < order->deadline)
		return;
	snprintf(text, sizeof(text),
		 "timed out with %lld calls in flight and %lld files uncommitted%s; it stays "
		 "drained",
		 integer_of(progress, "calls"), integer_of(progress, "files"),
		 locks > 0 ? ", and locks held" : "");
	say(order, order->server, text);
	end(order, TALLY_TIMED_OUT, "timed_out", NULL);
}

static _Noreturn void
conclude(struct order *order, const json_t *reply)
{
	const char *refusal = json_string_value(json_object_get(reply, "error"));
	const json_t *result = json_object_get(reply, "result");
	const char *unsaved = json_string_value(json_object_get(result, "unsaved"));
	char text[CONTROL_CAUSE_SIZE];

	if (refusal != NULL) {
		say(order, order->server != NULL ? order->server : order->command,
		    escape_is_printable(refusal) ? refusal : ESCAPED(refusal));
		end(order, TALLY_FAILED, "failed", NULL);
	}
	if (json_is_false(json_object_get(result, "reloaded"))) {
		say_all(order, json_object_get(result, "errors"));
		say(order, NULL, "the conf file is not reloaded, and nothing has changed");
		end(order, TALLY_FAILED, "failed", NULL);
	}
	say_all(order, json_object_get(result, "warnings"));
	if (unsaved != NULL) {
		snprintf(text, sizeof(text),
			 "done, but it will not outlast a restart, as state_dir cannot be written: "
			 "%s",
			 ESCAPED(unsaved));
		say(order, order->server, text);
		end(order, TALLY_FAILED, "failed", NULL);
	}
	end(order, TALLY_OK, "ok", json_object_get(result, "needs_restart"));
}

static int
run(const struct options *options, const char *command, const char *server, uint64_t timeout)
{
	struct order order = { .options = options,
			       .command = command,
			       .server = server,
			       .config = conf_file_for_socket(options) };
	char cause[CONTROL_CAUSE_SIZE];

	if (order.config == NULL)
		return EX_CONFIG;
	if (timeout != 0)
		order.deadline = clock_seconds(clock_now()) + (double)timeout / QUANTITY_SECOND;
	order.messages = json_array();
	order.request = json_pack("{s:s, s:s*}", "command", command, "server",
				  server != NULL ? ESCAPED(server) : NULL);
	order.reply =
		control_follow(order.config->control, order.request, on_progress, &order, cause);
	if (order.reply != NULL)
		conclude(&order, order.reply);
	say(&order, order.config->control, cause);
	end(&order, TALLY_NO_DAEMON, "no_daemon", NULL);
}

int
command_reload(const struct options *options)
{
	options_refuse_operands(options);
	return run(options, "reload", NULL, 0);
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
