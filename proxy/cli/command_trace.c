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
#include <time.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/read_list.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/cli/units.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

#define TOP_ROWS 10
#define USER_CACHE_SIZE 256
#define USER_NAME_SIZE 64
#define DURATION_SIZE 24
#define DURATION_TEXT(seconds) format_duration((seconds), (char[DURATION_SIZE]){ 0 })

#define CALL_FORMAT "%-15s %-8s %-11s %7s %-15s %-13s %s"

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

/* Returns the name for the object's "uid". Names are cached, as getpwuid() can be slow. */
static const char *
user_name(const json_t *object)
{
	static struct cached_user {
		uid_t uid;
		char name[USER_NAME_SIZE];
	} cache[USER_CACHE_SIZE];
	uid_t uid = (uid_t)field_integer(object, "uid");
	struct cached_user *user = &cache[uid % USER_CACHE_SIZE];
	const struct passwd *account;

	if (user->name[0] != '\0' && user->uid == uid)
		return user->name;
	user->uid = uid;
	if ((account = getpwuid(uid)) != NULL)
		escape_string(user->name, USER_NAME_SIZE, account->pw_name);
	else
		snprintf(user->name, USER_NAME_SIZE, "%u", uid);
	return user->name;
}

static const char *
format_duration(double seconds, char text[DURATION_SIZE])
{
	if (seconds < 0.9995e-3)
		snprintf(text, DURATION_SIZE, "%.0fus", seconds * 1e6);
	else if (seconds < 0.99995)
		snprintf(text, DURATION_SIZE, "%.1fms", seconds * 1e3);
	else
		snprintf(text, DURATION_SIZE, "%.*fs", seconds < 100 ? 2 : 0, seconds);
	return text;
}

static void
print_call(const json_t *call)
{
	json_int_t began = field_integer(call, "began_us");
	const char *status = field_printable_or(call, "status", "?"),
		   *to = field_printable_or(call, "to", NULL);
	time_t second = (time_t)(began / 1000000);
	struct tm local = { 0 };
	char clock[64];

	localtime_r(&second, &local);
	snprintf(clock, sizeof(clock), "%02d:%02d:%02d.%06lld", local.tm_hour, local.tm_min,
		 local.tm_sec, began % 1000000);
	printf(CALL_FORMAT, clock, user_name(call), field_printable_or(call, "procedure", "?"),
	       DURATION_TEXT(field_number(call, "took_s")),
	       field_printable_or(call, "server", field_printable_or(call, "source", "?")),
	       field_printable_or(call, "miss", "-"), field_printable_or(call, "path", "?"));
	if (to != NULL)
		printf(" -> %s", to);
	if (strcmp(status, "OK") != 0)
		printf("  [%s]", status);
	else if (json_object_get(call, "bytes") != NULL)
		printf("  [%lld at %lld]", field_integer(call, "bytes"),
		       field_integer(call, "offset"));
	putchar('\n');
}

static void
print_row(const json_t *row, const char *name, json_int_t total)
{
	json_int_t calls = field_integer(row, "calls");

	printf("%9lld %5.1f%% %5.1f%% %7s %7s %7s %7s  %s\n", calls,
	       units_percent((uint64_t)calls, (uint64_t)total),
	       units_percent(field_count(row, "hits"), (uint64_t)calls),
	       SIZE_TEXT(field_count(row, "bytes")), DURATION_TEXT(field_number(row, "sum_s")),
	       DURATION_TEXT(field_number(row, "sum_s") / (double)calls),
	       DURATION_TEXT(field_number(row, "max_s")), name);
}

/* Prints at most max_rows rows, and one for the remaining calls, so that all add up to `total`. */
static void
print_table(const char *title, const json_t *rows, size_t max_rows, json_int_t total)
{
	json_int_t rest = total;

	printf("\n%9s %6s %6s %7s %7s %7s %7s  %s\n", "CALLS", "SHARE", "HITS", "DATA", "TIME",
	       "MEAN", "MAX", title);
	for (size_t i = 0; i < json_array_size(rows) && i < max_rows; i++) {
		const json_t *row = json_array_get(rows, i);

		print_row(row,
			  json_object_get(row, "uid") != NULL
				  ? user_name(row)
				  : field_printable_or(row, "procedure",
						       field_printable_or(row, "path", "?")),
			  total);
		rest -= field_integer(row, "calls");
	}
	if (rest > 0)
		printf("%9lld %5.1f%% %38s  (the rest)\n", rest,
		       units_percent((uint64_t)rest, (uint64_t)total), "");
}

static json_int_t
total_calls(const json_t *breakdown)
{
	return field_integer(json_object_get(breakdown, "total"), "calls");
}

static void
print_breakdown(const json_t *breakdown)
{
	print_table("USER", json_object_get(breakdown, "users"), TOP_ROWS, total_calls(breakdown));
	print_table("DIRECTORY", json_object_get(breakdown, "directories"), TOP_ROWS,
		    total_calls(breakdown));
	if (field_is_true(breakdown, "overflowed"))
		puts("There were too many to count each, so these counts may be too low.");
}

static void
print_misses(json_t *misses)
{
	const char *reason;
	json_t *count;

	if (json_object_size(misses) > 0)
		printf("\n%9s  %s\n", "CALLS", "MISS");
	json_object_foreach(misses, reason, count)
		printf("%9lld  %s\n", json_integer_value(count), ESCAPED(reason));
}

static void
print_profile(const json_t *profile)
{
	const json_t *small = json_object_get(profile, "small_files");
	json_int_t calls = total_calls(profile), dropped = field_integer(profile, "dropped");
	json_int_t hits = field_integer(json_object_get(profile, "total"), "hits");

	printf("%lld call%s in %s", calls, plural((uint64_t)calls),
	       DURATION_TEXT(field_number(profile, "seconds")));
	if (calls > 0)
		printf(", %.1f%% from the cache", units_percent((uint64_t)hits, (uint64_t)calls));
	puts(".");
	if (dropped > 0)
		printf("%lld call%s came too fast to be looked at; such calls count %s.\n", dropped,
		       plural((uint64_t)dropped),
		       field_is_true(profile, "filtered") ? "nowhere, though some may match"
							  : "only by procedure");
	if (calls == 0)
		return;
	print_table("PROCEDURE", json_object_get(profile, "procedures"), SIZE_MAX, calls);
	print_misses(json_object_get(profile, "misses"));
	print_breakdown(profile);
	if (total_calls(small) == 0)
		return;
	printf("\nSmall-file traffic: %lld call%s, %.1f%% of all.\n", total_calls(small),
	       plural((uint64_t)total_calls(small)),
	       units_percent((uint64_t)total_calls(small), (uint64_t)calls));
	print_breakdown(small);
}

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

/* An earlier list is kept until there is a new one to write. */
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
	/* A recording must not be lost with its terminal, nor end under nohup. */
	if (trace.list != NULL && signal(SIGHUP, SIG_IGN) != SIG_IGN) {
		sigaddset(&trace.signals, SIGHUP);
		signal(SIGHUP, SIG_DFL);
	}
	if (trace.list != NULL)
		signal(SIGPIPE, SIG_IGN);
	pthread_sigmask(SIG_BLOCK, &trace.signals, NULL);
	if (pthread_create(&thread, NULL, signal_thread, NULL) != 0)
		fail_and_exit(CLI_EXIT_FAILED, "cannot go on", "cannot start a thread");
	fprintf(stderr, "%s: %s; Ctrl-C ends it\n", cmdline->program,
		trace.profile ? "profiling" : "tracing");
	if (!trace.profile && !cmdline->json)
		printf(CALL_FORMAT "\n", "BEGAN", "USER", "PROCEDURE", "TOOK", "ANSWERED BY",
		       "MISS", "PATH");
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
			print_call(call);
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
		print_profile(result);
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
