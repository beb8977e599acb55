/*
 * The commands trace and profile. Both read the daemon's progress lines until --timeout has passed
 * or a signal arrives. trace prints each call as it comes, and profile prints tables at the end.
 * With --save-list, both also write the files that were read, at the end.
 * They run on the main thread, with a second thread that waits for the signals that end them.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/read_list.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/cli/trace_table.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

/* This is global because signal_thread() uses it until the process exits. */
static struct {
	const struct cmdline *cmdline;
	bool profile;
	json_int_t id, dropped;
	sigset_t signals;

	/* These are for --save-list. */
	struct read_list *list;
	FILE *list_file;                         /* NULL until the trace has begun */
	bool only_list;                          /* it goes to standard output */
	char list_filter[ESCAPE_SIZE(PATH_MAX)]; /* --path as the daemon shows paths, or "" */
} trace;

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

/* Accepts a user name or a number. A number does not need an account on this host. */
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

static json_t *
find_path(const struct config *config, const char *typed)
{
	struct errmsg errmsg;
	struct path_mapper *mapper = task_client_new_mapper(config, &errmsg);
	struct mapped_path mapped, unfollowed;
	char path[2 * PATH_MAX];
	const char *error;

	if (mapper == NULL)
		fail_and_exit(CLI_EXIT_NO_DAEMON, config->control, errmsg.text);
	error = path_mapper_map(mapper, typed, &mapped, &unfollowed);
	path_mapper_free(mapper);
	if (error != NULL)
		fail_and_exit(CLI_EXIT_FAILED, typed, error);
	snprintf(path, sizeof(path), "%s%s", mapped.mount, mapped.below);
	if (path_normalize(path))
		escape_string(trace.list_filter, sizeof(trace.list_filter), path);
	return task_client_path_json(&mapped);
}

static json_t *
make_request(const struct cmdline *cmdline)
{
	json_int_t uid = cmdline->user != NULL ? find_uid(cmdline->user) : 0;
	json_t *path = cmdline->path != NULL ? find_path(cmdline->config, cmdline->path) : NULL;
	json_t *request = must(json_pack("{s:s, s:o*}", "command",
					 trace.profile ? "profile" : "trace", "path", path));

	if (cmdline->saved_list != NULL)
		json_object_set_new(request, "reads", json_true());
	if (cmdline->user != NULL)
		json_object_set_new(request, "uid", json_integer(uid));
	if (cmdline->timeout != 0)
		json_object_set_new(request, "seconds",
				    json_real((double)cmdline->timeout / QUANTITY_SECOND));
	return request;
}

/* Asks the daemon to end the trace and send the result. Returns false if it cannot be asked. */
static bool
end_trace(void)
{
	struct errmsg errmsg;
	json_t *reply =
		control_client_call(trace.cmdline->config->control,
				    json_pack("{s:s, s:I}", "command", "trace-end", "id", trace.id),
				    CONTROL_CLIENT_TIMEOUT_MS, &errmsg);

	json_decref(reply);
	return reply != NULL;
}

/* The first signal ends the trace. A second has its default action, and kills the process. */
static void *
signal_thread(void *unused)
{
	int number;

	sigwait(&trace.signals, &number);
	/* A terminal that closes may send SIGHUP twice. */
	signal(SIGHUP, SIG_IGN);
	pthread_sigmask(SIG_UNBLOCK, &trace.signals, NULL);
	if (!end_trace())
		raise(number);
	for (;;)
		pause();
	return unused;
}

/* The file is not truncated here, so that an earlier list survives a trace that sees no read. */
static FILE *
open_list(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);

	if (fd < 0)
		fail_and_exit(CLI_EXIT_FAILED, path, strerror(errno));
	return must(fdopen(fd, "w"));
}

static struct read_list_counts
write_list(void)
{
	const struct cmdline *cmdline = trace.cmdline;
	FILE *out = trace.list_file;
	struct read_list_counts counts;
	struct stat info;
	bool truncates =
		!trace.only_list && fstat(fileno(out), &info) == 0 && S_ISREG(info.st_mode);
	bool failed;

	counts = read_list_write(trace.list, trace.list_filter, out);
	failed = truncates && counts.listed > 0 && ftruncate(fileno(out), ftello(out)) != 0;
	if (failed || fflush(out) != 0 || ferror(out) || (!trace.only_list && fclose(out) != 0)) {
		fprintf(stderr, "%s: cannot write %s: %m\n", cmdline->program,
			ESCAPED(cmdline->saved_list));
		cmdline_exit(cmdline, EX_IOERR);
	}
	return counts;
}

/* Adds the counts to `report`, unless that is NULL. Returns whether the list is complete. */
static bool
save_list(json_t *report)
{
	const char *program = trace.cmdline->program;
	uint64_t lost = field_count(report, "lost_calls");
	struct errmsg errmsg;
	struct path_mapper *mapper = task_client_new_mapper(trace.cmdline->config, &errmsg);
	struct read_list_counts counts;

	if (mapper != NULL) {
		read_list_find_names(trace.list, mapper);
		path_mapper_free(mapper);
	}
	counts = write_list();
	read_list_free(trace.list);
	json_object_update_new(report,
			       json_pack("{s:I, s:I, s:I}", "files", (json_int_t)counts.listed,
					 "removed", (json_int_t)counts.removed, "unknown",
					 (json_int_t)counts.unknown));
	fprintf(stderr, "%s: listed %" PRIu64 " file%s", program, counts.listed,
		plural(counts.listed));
	if (counts.removed > 0)
		fprintf(stderr, ", and left out %" PRIu64 " removed since", counts.removed);
	fputc('\n', stderr);
	if (counts.listed == 0)
		fprintf(stderr,
			"%s: an earlier list is left as it was; reads from the page cache are not "
			"seen\n",
			program);
	if (counts.unknown > 0)
		fprintf(stderr,
			"%s: the list lacks %" PRIu64 " file%s whose path is not known; write 3 to "
			"/proc/sys/vm/drop_caches before the job\n",
			program, counts.unknown, plural(counts.unknown));
	if (lost > 0)
		fprintf(stderr,
			"%s: the list may be incomplete, as %" PRIu64
			" call%s could not be followed\n",
			program, lost, plural(lost));
	return counts.unknown == 0 && lost == 0;
}

static void
handle_trace_started(json_int_t id)
{
	const struct cmdline *cmdline = trace.cmdline;
	pthread_t thread;

	trace.id = id;
	if (cmdline->saved_list != NULL) {
		trace.list_file = trace.only_list ? stdout : open_list(cmdline->saved_list);
		trace.list = read_list_new();
	}
	sigemptyset(&trace.signals);
	sigaddset(&trace.signals, SIGINT);
	sigaddset(&trace.signals, SIGTERM);
	/* A hang-up must write the list too, unless SIGHUP is ignored, as it is under nohup. */
	if (trace.list != NULL && signal(SIGHUP, SIG_IGN) != SIG_IGN) {
		sigaddset(&trace.signals, SIGHUP);
		signal(SIGHUP, SIG_DFL);
	}
	if (trace.list != NULL)
		signal(SIGPIPE, SIG_IGN);
	pthread_sigmask(SIG_BLOCK, &trace.signals, NULL);
	if (pthread_create(&thread, NULL, signal_thread, NULL) != 0)
		fail_and_exit(CLI_EXIT_FAILED, cmdline->command, "cannot start a thread");
	fprintf(stderr, "%s: %s; Ctrl-C ends it\n", cmdline->program,
		trace.profile ? "profiling" : "tracing");
	if (!trace.profile && !cmdline->json)
		trace_table_print_heading();
}

/* This uses standard output, so that a program that reads the trace cannot miss the gap. */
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
	if (trace.list != NULL)
		read_list_add(trace.list, json_object_get(progress, "reads"));
	if (trace.profile || ferror(stdout))
		return;
	print_dropped(progress);
	json_array_foreach(json_object_get(progress, "calls"), i, call) {
		if (trace.cmdline->json)
			print_json_line(call);
		else
			trace_table_print_call(call);
	}
	if ((fflush(stdout) != 0 || ferror(stdout)) && (trace.list == NULL || !end_trace()))
		cmdline_exit(trace.cmdline, EX_IOERR);
}

static int
print_result(json_t *result)
{
	const struct cmdline *cmdline = trace.cmdline;
	json_int_t unplaced = field_integer(result, "unplaced");
	json_t *report = json_object_get(result, "list");
	bool complete;

	if (trace.list != NULL && report == NULL)
		fail_and_exit(CLI_EXIT_NO_DAEMON, cmdline->config->control,
			      CONTROL_CLIENT_UNKNOWN_FORMAT);
	complete = trace.list == NULL || save_list(report);
	if (!trace.profile)
		print_dropped(result);
	else if (cmdline->json)
		command_print_json(json_incref(result));
	else if (!trace.only_list)
		trace_table_print_profile(result);
	if (unplaced > 0 && !trace.only_list)
		fprintf(stderr, "%s: --path left out %lld call%s whose path is not known\n",
			cmdline->program, unplaced, plural((uint64_t)unplaced));
	if (!field_is_true(result, "stopped"))
		return complete ? CLI_EXIT_OK : CLI_EXIT_INCOMPLETE;
	fprintf(stderr, "%s: ended early, as nfsplusd is stopping\n", cmdline->program);
	return CLI_EXIT_NO_DAEMON;
}

int
command_trace(struct cmdline *cmdline)
{
	struct errmsg errmsg;
	const char *error;
	json_t *reply;
	int code;

	if (cmdline->operands[0] != NULL)
		cmdline_usage_error(cmdline, "unexpected argument \"%s\"; a path goes after --path",
				    ESCAPED(cmdline->operands[0]));
	trace.only_list = cmdline->saved_list != NULL && strcmp(cmdline->saved_list, "-") == 0;
	if (trace.only_list && cmdline->json)
		cmdline_usage_error(cmdline, "--save-list - and --json both need standard output");
	cmdline_load_config(cmdline, CONF_ERRORS_PRINT);
	trace.cmdline = cmdline;
	trace.profile = trace.only_list || strcmp(cmdline->command, "profile") == 0;
	reply = control_client_follow(cmdline->config->control, make_request(cmdline),
				      handle_progress, NULL, &errmsg);
	if (reply == NULL && trace.list != NULL)
		save_list(NULL);
	if (reply == NULL)
		fail_and_exit(CLI_EXIT_NO_DAEMON, cmdline->config->control, errmsg.text);
	if ((error = field_string(reply, "error")) != NULL) {
		escape_string(errmsg.text, sizeof(errmsg.text), error);
		json_decref(reply);
		fail_and_exit(CLI_EXIT_FAILED, cmdline->command, errmsg.text);
	}
	code = print_result(json_object_get(reply, "result"));
	json_decref(reply);
	return code;
}
