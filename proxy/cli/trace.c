/* The commands trace and profile: follows the daemon until the time is up, or a signal comes. */
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/base/plural.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/session.h"
#include "proxy/cli/tally.h"
#include "proxy/cli/trace_text.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

struct follower {
	const struct options *options;
	struct config *config;
	bool profile;
	json_int_t id, dropped;
	sigset_t signals;
};

/* The thread that waits for signals uses it until the exit. */
static struct follower follower;

static void
print_line(const json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT | COMMAND_JSON_STYLE);
	putchar('\n');
}

static _Noreturn void
give_up(enum tally_code code, const char *subject, const char *cause)
{
	fprintf(stderr, "%s: %s: %s\n", follower.options->program, ESCAPED(subject), cause);
	if (follower.options->json) {
		json_t *failure = json_pack("{s:s}", "error", cause);

		print_line(failure);
		json_decref(failure);
	}
	options_exit(follower.options, (int)code);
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
		give_up(TALLY_FAILED, name, "no such user");
	return (json_int_t)uid;
}

/* Takes over the request. */
static bool
tell_daemon(json_t *request, char cause[CONTROL_CAUSE_SIZE])
{
	json_t *reply = control_call(follower.config->control, request, CONTROL_TIMEOUT_MS, cause);

	json_decref(request);
	json_decref(reply);
	return reply != NULL;
}

static json_t *
find_path(const char *typed)
{
	char silence[CONTROL_CAUSE_SIZE];
	struct place place, unfollowed;
	struct mount_table *mounts;
	const char *cause;

	/* Without the daemon, looking at a path under its mount would hang. */
	if (!tell_daemon(needed(json_pack("{s:s}", "command", "status")), silence))
		give_up(TALLY_NO_DAEMON, follower.config->control, silence);
	mounts = needed(mount_table_read("/proc/self/mounts", follower.config));
	cause = place_find(mounts, typed, &place, &unfollowed);
	mount_table_free(mounts);
	if (cause != NULL)
		give_up(TALLY_FAILED, typed, cause);
	return session_path(&place);
}

static json_t *
make_request(const struct options *options, const char *command)
{
	json_int_t uid = options->user != NULL ? find_uid(options->user) : 0;
	json_t *path = options->path != NULL ? find_path(options->path) : NULL;
	json_t *request = needed(json_pack("{s:s, s:o*}", "command", command, "path", path));

	if (options->user != NULL)
		json_object_set_new(request, "uid", json_integer(uid));
	if (options->timeout != 0)
		json_object_set_new(request, "seconds",
				    json_real((double)options->timeout / QUANTITY_SECOND));
	return request;
}

/* The first signal asks for the result. A second one ends us, as it would have. */
static void *
await_signal(void *unused)
{
	char cause[CONTROL_CAUSE_SIZE];
	int number;

	sigwait(&follower.signals, &number);
	pthread_sigmask(SIG_UNBLOCK, &follower.signals, NULL);
	if (!tell_daemon(json_pack("{s:s, s:I}", "command", "trace-end", "id", follower.id), cause))
		raise(number);
	for (;;)
		pause();
	return unused;
}

static void
begin(json_int_t id)
{
	const struct options *options = follower.options;
	pthread_t thread;

	follower.id = id;
	sigemptyset(&follower.signals);
	sigaddset(&follower.signals, SIGINT);
	sigaddset(&follower.signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &follower.signals, NULL);
	if (pthread_create(&thread, NULL, await_signal, NULL) != 0)
		give_up(TALLY_FAILED, "cannot go on", "no thread can be started");
	fprintf(stderr, "%s: %s; Ctrl-C ends it\n", options->program,
		follower.profile ? "profiling" : "tracing");
	if (!follower.profile && !options->json)
		trace_print_heading(stdout);
}

/* In the stream, so that a reader of it cannot miss the gap. */
static void
print_gap(const json_t *report)
{
	json_int_t gap = integer_of(report, "dropped") - follower.dropped;

	if (gap <= 0)
		return;
	if (follower.options->json)
		printf("{\"dropped\":%lld}\n", gap);
	else
		printf("-- %lld call%s dropped\n", gap, plural((uint64_t)gap));
	follower.dropped += gap;
}

static void
on_progress(void *unused, const json_t *progress)
{
	const json_t *id = json_object_get(progress, "id"), *call;
	size_t i;

	(void)unused;
	if (id != NULL && follower.id == 0)
		begin(json_integer_value(id));
	if (follower.profile)
		return;
	print_gap(progress);
	json_array_foreach(json_object_get(progress, "calls"), i, call) {
		if (follower.options->json)
			print_line(call);
		else
			trace_print_call(call, stdout);
	}
	if (fflush(stdout) != 0)
		options_exit(follower.options, EX_IOERR);
}

static int
print_result(const json_t *result)
{
	const struct options *options = follower.options;
	json_int_t unplaced = integer_of(result, "unplaced");

	if (!follower.profile)
		print_gap(result);
	else if (options->json)
		command_print_json(result);
	else
		trace_print_profile(result, stdout);
	if (unplaced > 0)
		fprintf(stderr, "%s: --path left out %lld call%s whose path is not known\n",
			options->program, unplaced, plural((uint64_t)unplaced));
	if (!json_is_true(json_object_get(result, "stopped")))
		return TALLY_OK;
	fprintf(stderr, "%s: ended early, as nfsplusd is stopping\n", options->program);
	return TALLY_NO_DAEMON;
}

static void
check_options(const struct options *options)
{
	if (options->operands[0] != NULL)
		options_refuse(options, "unexpected argument \"%s\"; a path goes after --path",
			       ESCAPED(options->operands[0]));
	if (options->list != NULL || options->metadata_only)
		options_refuse(options, "--list and --metadata-only are not for trace or profile");
	options_refuse_data(options);
}

static int
run(const struct options *options, const char *command)
{
	char cause[CONTROL_CAUSE_SIZE];
	json_t *request, *reply;
	const char *refusal;
	bool sound;
	int code;

	check_options(options);
	follower.options = options;
	follower.profile = strcmp(command, "profile") == 0;
	follower.config = conf_file_read(options, &sound);
	if (follower.config == NULL || follower.config->control == NULL)
		return EX_CONFIG;
	request = make_request(options, command);
	reply = control_follow(follower.config->control, request, on_progress, NULL, cause);
	json_decref(request);
	if (reply == NULL)
		give_up(TALLY_NO_DAEMON, follower.config->control, cause);
	if ((refusal = json_string_value(json_object_get(reply, "error"))) != NULL) {
		escape_string(cause, sizeof(cause), refusal);
		json_decref(reply);
		give_up(TALLY_FAILED, command, cause);
	}
	code = print_result(json_object_get(reply, "result"));
	json_decref(reply);
	return code;
}

int
command_trace(const struct options *options)
{
	return run(options, "trace");
}

int
command_profile(const struct options *options)
{
	return run(options, "profile");
}
