/* The commands trace and profile: follows the daemon until the time is up, or a signal comes. */
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/cli/trace_text.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

struct trace_command {
	const struct cmdline *cmdline;
	struct config *config;
	bool profile;
	json_int_t id, dropped;
	sigset_t signals;
};

/* The thread that waits for signals uses it until the exit. */
static struct trace_command trace;

static void
print_json_line(const json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT | COMMAND_JSON_STYLE);
	putchar('\n');
}

static _Noreturn void
fail_and_exit(enum cli_exit_code code, const char *subject, const char *errmsg)
{
	fprintf(stderr, "%s: %s: %s\n", trace.cmdline->program, ESCAPED(subject), errmsg);
	if (trace.cmdline->json) {
		json_t *failure = json_pack("{s:s}", "error", errmsg);

		print_json_line(failure);
		json_decref(failure);
	}
	cmdline_exit(trace.cmdline, (int)code);
}

/* A uid needs no account here. */
static json_int_t
find_uid(const char *name)
{
	const struct passwd *user = getpwnam(name);
	uint64_t uid;

	if (user != NULL)
		return user->pw_uid;
	if (!quantity_parse(QUANTITY_COUNT, name, &uid) || uid > UINT32_MAX)
		fail_and_exit(CLI_EXIT_FAILED, name, "no such user");
	return (json_int_t)uid;
}

/* Takes over the request. */
static bool
call_daemon(json_t *request, char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	json_t *reply = control_client_call(trace.config->control, request,
					    CONTROL_CLIENT_TIMEOUT_MS, errmsg);

	json_decref(request);
	json_decref(reply);
	return reply != NULL;
}

static json_t *
find_path(const char *typed)
{
	char daemon_errmsg[CONTROL_CLIENT_ERRMSG_SIZE];
	struct mapped_path mapped, unfollowed;
	struct path_mapper *mapper;
	const char *errmsg;

	/* Without the daemon, looking at a path under its mount would hang. */
	if (!call_daemon(needed(json_pack("{s:s}", "command", "status")), daemon_errmsg))
		fail_and_exit(CLI_EXIT_NO_DAEMON, trace.config->control, daemon_errmsg);
	mapper = needed(path_mapper_new("/proc/self/mounts", trace.config));
	errmsg = path_mapper_map(mapper, typed, &mapped, &unfollowed);
	path_mapper_free(mapper);
	if (errmsg != NULL)
		fail_and_exit(CLI_EXIT_FAILED, typed, errmsg);
	return task_client_path_json(&mapped);
}

static json_t *
make_request(const struct cmdline *cmdline, const char *command)
{
	json_int_t uid = cmdline->user != NULL ? find_uid(cmdline->user) : 0;
	json_t *path = cmdline->path != NULL ? find_path(cmdline->path) : NULL;
	json_t *request = needed(json_pack("{s:s, s:o*}", "command", command, "path", path));

	if (cmdline->user != NULL)
		json_object_set_new(request, "uid", json_integer(uid));
	if (cmdline->timeout != 0)
		json_object_set_new(request, "seconds",
				    json_real((double)cmdline->timeout / QUANTITY_SECOND));
	return request;
}

/* The first signal asks for the result. A second one ends us, as it would have. */
static void *
signal_thread(void *unused)
{
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE];
	int number;

	sigwait(&trace.signals, &number);
	pthread_sigmask(SIG_UNBLOCK, &trace.signals, NULL);
	if (!call_daemon(json_pack("{s:s, s:I}", "command", "trace-end", "id", trace.id), errmsg))
		raise(number);
	for (;;)
		pause();
	return unused;
}

static void
handle_trace_started(json_int_t id)
{
	const struct cmdline *cmdline = trace.cmdline;
	pthread_t thread;

	trace.id = id;
	sigemptyset(&trace.signals);
	sigaddset(&trace.signals, SIGINT);
	sigaddset(&trace.signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &trace.signals, NULL);
	if (pthread_create(&thread, NULL, signal_thread, NULL) != 0)
		fail_and_exit(CLI_EXIT_FAILED, "cannot go on", "no thread can be started");
	fprintf(stderr, "%s: %s; Ctrl-C ends it\n", cmdline->program,
		trace.profile ? "profiling" : "tracing");
	if (!trace.profile && !cmdline->json)
		trace_print_heading(stdout);
}

/* In the stream, so that a reader of it cannot miss the gap. */
static void
print_dropped(const json_t *report)
{
	json_int_t dropped = field_integer(report, "dropped") - trace.dropped;

	if (dropped <= 0)
		return;
	if (trace.cmdline->json)
		printf("{\"dropped\":%lld}\n", dropped);
	else
		printf("-- %lld call%s dropped\n", dropped, plural((uint64_t)dropped));
	trace.dropped += dropped;
}

static void
handle_progress(void *unused, const json_t *progress)
{
	const json_t *id = json_object_get(progress, "id"), *call;
	size_t i;

	(void)unused;
	if (id != NULL && trace.id == 0)
		handle_trace_started(json_integer_value(id));
	if (trace.profile)
		return;
	print_dropped(progress);
	json_array_foreach(json_object_get(progress, "calls"), i, call) {
		if (trace.cmdline->json)
			print_json_line(call);
		else
			trace_print_call(call, stdout);
	}
	if (fflush(stdout) != 0)
		cmdline_exit(trace.cmdline, EX_IOERR);
}

static int
print_result(const json_t *result)
{
	const struct cmdline *cmdline = trace.cmdline;
	json_int_t unplaced = field_integer(result, "unplaced");

	if (!trace.profile)
		print_dropped(result);
	else if (cmdline->json)
		command_print_json(result);
	else
		trace_print_profile(result, stdout);
	if (unplaced > 0)
		fprintf(stderr, "%s: --path left out %lld call%s whose path is not known\n",
			cmdline->program, unplaced, plural((uint64_t)unplaced));
	if (!json_is_true(json_object_get(result, "stopped")))
		return CLI_EXIT_OK;
	fprintf(stderr, "%s: ended early, as nfsplusd is stopping\n", cmdline->program);
	return CLI_EXIT_NO_DAEMON;
}

static void
check_options(const struct cmdline *cmdline)
{
	if (cmdline->operands[0] != NULL)
		cmdline_usage_error(cmdline, "unexpected argument \"%s\"; a path goes after --path",
				    ESCAPED(cmdline->operands[0]));
	if (cmdline->list_file != NULL || cmdline->metadata_only)
		cmdline_usage_error(cmdline,
				    "--list and --metadata-only are not for trace or profile");
	cmdline_reject_warm_options(cmdline);
}

static int
run_trace(const struct cmdline *cmdline, const char *command)
{
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE];
	json_t *request, *reply;
	const char *error_text;
	bool valid;
	int code;

	check_options(cmdline);
	trace.cmdline = cmdline;
	trace.profile = strcmp(command, "profile") == 0;
	trace.config = cmdline_load_config(cmdline, &valid);
	if (trace.config == NULL || trace.config->control == NULL)
		return EX_CONFIG;
	request = make_request(cmdline, command);
	reply = control_client_follow(trace.config->control, request, handle_progress, NULL,
				      errmsg);
	json_decref(request);
	if (reply == NULL)
		fail_and_exit(CLI_EXIT_NO_DAEMON, trace.config->control, errmsg);
	if ((error_text = json_string_value(json_object_get(reply, "error"))) != NULL) {
		escape_string(errmsg, sizeof(errmsg), error_text);
		json_decref(reply);
		fail_and_exit(CLI_EXIT_FAILED, command, errmsg);
	}
	code = print_result(json_object_get(reply, "result"));
	json_decref(reply);
	return code;
}

int
command_trace(const struct cmdline *cmdline)
{
	return run_trace(cmdline, "trace");
}

int
command_profile(const struct cmdline *cmdline)
{
	return run_trace(cmdline, "profile");
}
