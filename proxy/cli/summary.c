#include "proxy/cli/summary.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/field.h"
#include "proxy/cli/progress_bar.h"
#include "proxy/cli/units.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

/* The JSON summary lists at most this many messages. */
#define MAX_MESSAGES 100

#define ENDED_EARLY (1U << CLI_EXIT_NO_DAEMON | 1U << CLI_EXIT_TIMED_OUT)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	const struct cmdline *cmdline;
	bool is_warm, timed, on_terminal, bar_drawn, no_ttl_reported;
	double started_at, loading_since;
	unsigned codes; /* bit n is set if a message had exit code n */
	json_t *messages, *fields;

	/* These add up the members of the same names in the results of finished requests. */
	uint64_t done, bytes, unreadable, broken_links, outside_links;
	uint64_t uncached;         /* directories skipped for "cache = no" */
	uint64_t unkept, changing; /* listings, and files, not cached as they are changing */

	uint64_t in_progress, bytes_in_progress; /* done by the current request */

	/* These are used only by a warm-up of file data. */
	uint64_t found, total_bytes, cached_bytes;
	bool is_data_warm, loading, detached;
	bool metadata_full, blocks_full; /* that cache ran out of room */
} summary;

static void
erase_bar(void)
{
	if (summary.bar_drawn)
		fputs("\r\033[K", stderr);
	summary.bar_drawn = false;
}

/* The caller holds the lock, as for all static functions here that use `summary`. */
static void __attribute__((format(printf, 2, 3)))
add_message(enum cli_exit_code code, const char *format, ...)
{
	va_list arguments;
	json_t *message;

	va_start(arguments, format);
	message = json_vsprintf(format, arguments);
	va_end(arguments);
	summary.codes |= 1U << code;
	erase_bar();
	if (message != NULL)
		fprintf(stderr, "%s: %s\n", summary.cmdline->program, json_string_value(message));
	if (json_array_size(summary.messages) < MAX_MESSAGES)
		json_array_append(summary.messages, message);
	json_decref(message);
}

void
summary_add_message(enum cli_exit_code code, const char *text)
{
	pthread_mutex_lock(&lock);
	add_message(code, "%s", text);
	pthread_mutex_unlock(&lock);
}

void
summary_add_message_about(enum cli_exit_code code, const char *subject, const char *format, ...)
{
	char escaped[ESCAPE_SIZE(PATH_MAX)], text[ESCAPE_SIZE(PATH_MAX)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&lock);
	add_message(code, "%s: %s", escape_string(escaped, sizeof(escaped), subject), text);
	pthread_mutex_unlock(&lock);
}

bool
summary_has_failed(void)
{
	bool failed;

	pthread_mutex_lock(&lock);
	failed = (summary.codes & 1U << CLI_EXIT_FAILED) != 0;
	pthread_mutex_unlock(&lock);
	return failed;
}

void
summary_fail(enum cli_exit_code code, const char *subject, const char *errmsg)
{
	summary_add_message_about(code, subject, "%s", errmsg);
	summary_exit();
}

static void
draw_bar(const struct progress_bar *bar)
{
	struct winsize window = { 0 };
	char line[PROGRESS_BAR_SIZE];

	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%s\033[K",
		progress_bar_format(bar, window.ws_col > 0 ? window.ws_col : 80, line));
	summary.bar_drawn = true;
}

void
summary_show_progress(const json_t *progress, bool last)
{
	struct progress_bar bar = { .in_bytes = summary.loading };

	pthread_mutex_lock(&lock);
	summary.in_progress = field_count(progress, "done");
	summary.bytes_in_progress = field_count(progress, "bytes");
	if (summary.loading) {
		bar.done = summary.bytes + summary.bytes_in_progress;
		bar.total = summary.total_bytes;
		bar.total_known = true;
	} else {
		bar.done = summary.done + summary.in_progress;
		bar.total = summary.found + summary.done + field_count(progress, "found");
		bar.total_known = last && field_is_true(progress, "counted");
	}
	bar.seconds = clock_seconds(clock_now()) - summary.loading_since;
	if (bar.done == 0)
		summary.loading_since = clock_seconds(clock_now());
	if (summary.on_terminal && summary.is_warm)
		draw_bar(&bar);
	pthread_mutex_unlock(&lock);
}

/* Prints a note of the daemon. A missing or uncached path is an error only for warm. */
static void
report_note(const json_t *note, const char *path)
{
	const char *kind = field_printable(note, "kind");
	enum cli_exit_code code = summary.is_warm ? CLI_EXIT_FAILED : CLI_EXIT_OK;

	if (strcmp(kind, "gone") == 0) {
		add_message(code, "%s: %s", path,
			    summary.is_warm ? "no such file or directory"
					    : "it is not on the NAS, and the cache now knows that");
	} else if (strcmp(kind, "uncached") == 0) {
		add_message(code,
			    "%s: it is not cached, as the conf file has \"cache = no\" for it",
			    path);
	} else if (strcmp(kind, "no_ttl") != 0) {
		add_message(CLI_EXIT_FAILED, "%s: %s", path, field_printable(note, "cause"));
	} else if (!summary.no_ttl_reported && strcmp(summary.cmdline->command, "drop") != 0) {
		summary.no_ttl_reported = true;
		add_message(
			CLI_EXIT_OK, "%s: %s", path,
			summary.is_warm
				? "its ttl is 0, so every open still asks the NAS; give it a ttl "
				  "in a [rule]"
				: "its ttl is 0, so it is checked with the NAS in any case");
	}
}

static const char *
typed_path_of_note(const json_t *note, const json_t *typed)
{
	return json_is_object(note)
		       ? json_string_value(json_array_get(typed, field_count(note, "path")))
		       : NULL;
}

static void
report_notes(const json_t *result, const json_t *typed)
{
	const json_t *note;
	const char *path;
	size_t i;

	json_array_foreach(json_object_get(result, "notes"), i, note)
		if ((path = typed_path_of_note(note, typed)) != NULL)
			report_note(note, path);
}

/* Names the first file that was left out for some cause, as an example. */
static void
report_first(const json_t *first, const json_t *typed, enum cli_exit_code code)
{
	const char *path = typed_path_of_note(first, typed);

	if (path != NULL)
		add_message(code, "%s%s: %s", path, field_printable(first, "below"),
			    field_printable(first, "cause"));
}

static void
add_result(const json_t *result, const json_t *typed)
{
	if (summary.unreadable == 0)
		report_first(json_object_get(result, "first_unreadable"), typed,
			     CLI_EXIT_UNREADABLE);
	if (summary.broken_links == 0)
		report_first(json_object_get(result, "first_broken_link"), typed, CLI_EXIT_OK);
	if (summary.outside_links == 0)
		report_first(json_object_get(result, "first_outside_link"), typed, CLI_EXIT_OK);
	if (field_is_true(result, "spared"))
		add_message(
			CLI_EXIT_OK,
			"data that others have pinned stays cached; only they or root may drop it");
	summary.metadata_full |= field_is_true(result, "too_large");
	summary.blocks_full |= field_is_true(result, "no_room");
	summary.in_progress = summary.bytes_in_progress = 0;
	summary.done += field_count(result, "done");
	summary.bytes += field_count(result, "bytes");
	summary.unreadable += field_count(result, "unreadable");
	summary.broken_links += field_count(result, "broken_links");
	summary.outside_links += field_count(result, "outside_links");
	summary.uncached += field_count(result, "uncached");
	summary.unkept += field_count(result, "unkept");
	summary.changing += field_count(result, "changing");
}

void
summary_add_result(const json_t *result, const json_t *typed)
{
	pthread_mutex_lock(&lock);
	report_notes(result, typed);
	add_result(result, typed);
	pthread_mutex_unlock(&lock);
}

static void
add_saturating(uint64_t *sum, uint64_t more)
{
	*sum = MIN(*sum + more, INT64_MAX);
}

void
summary_add_measurement(const json_t *result, const json_t *typed)
{
	pthread_mutex_lock(&lock);
	report_notes(result, typed);
	/*
	 * Add the counts only if this process will not load the data. Loading meets the same
	 * unreadable files, and would count them again.
	 */
	if ((summary.cmdline->check && !summary.cmdline->cluster) || summary.cmdline->background)
		add_result(result, typed);
	summary.found += field_count(result, "found");
	add_saturating(&summary.total_bytes, field_count(result, "total_bytes"));
	add_saturating(&summary.cached_bytes, field_count(result, "cached_bytes"));
	pthread_mutex_unlock(&lock);
}

static void
report_too_large(const json_t *too_large)
{
	const char *rule = field_string(too_large, "rule");

	add_message(CLI_EXIT_TOO_LARGE,
		    "it does not fit: it needs %s of the cache, %s%s%s%s allows %s, and %s of that "
		    "is pinned; raise the limit, or unpin a dataset",
		    SIZE_TEXT(field_count(too_large, "needed_bytes")),
		    field_printable(too_large, "setting"), rule != NULL ? " in [rule " : "",
		    rule != NULL ? ESCAPED(rule) : "", rule != NULL ? "]" : "",
		    SIZE_TEXT(field_count(too_large, "limit_bytes")),
		    SIZE_TEXT(field_count(too_large, "pinned_bytes")));
}

void
summary_add_registration(const json_t *result)
{
	json_t *too_large = json_object_get(result, "misfit");

	pthread_mutex_lock(&lock);
	summary.loading = field_is_true(result, "enrolled");
	summary.loading_since = clock_seconds(clock_now());
	if (too_large != NULL) {
		report_too_large(too_large);
		json_object_set(summary.fields, "misfit", too_large);
	}
	pthread_mutex_unlock(&lock);
}

uint64_t
summary_begin_sharing(void)
{
	pthread_mutex_lock(&lock);
	summary.loading = true;
	summary.loading_since = clock_seconds(clock_now());
	summary.cached_bytes = 0;
	pthread_mutex_unlock(&lock);
	return summary.total_bytes;
}

bool
summary_add_share_result(const json_t *result, const json_t *typed, bool last_pass)
{
	json_t *too_large = json_object_get(result, "misfit");
	bool proceed = too_large == NULL && !field_is_true(result, "no_room") &&
		       !field_is_true(result, "refused");

	pthread_mutex_lock(&lock);
	if (too_large != NULL) {
		add_message(CLI_EXIT_TOO_LARGE,
			    "it does not fit: it needs %s, and the shared tier has room "
			    "for %s; give its nodes more room, or add nodes",
			    SIZE_TEXT(field_count(too_large, "needed_bytes")),
			    SIZE_TEXT(field_count(too_large, "limit_bytes")));
		json_object_set(summary.fields, "misfit", too_large);
	} else if (last_pass || !proceed) {
		report_notes(result, typed);
		add_result(result, typed);
		summary.cached_bytes = summary.bytes;
	}
	pthread_mutex_unlock(&lock);
	return proceed;
}

void
summary_set_field(const char *key, json_t *value)
{
	pthread_mutex_lock(&lock);
	json_object_set_new(summary.fields, key, value);
	pthread_mutex_unlock(&lock);
}

/* A tree without data is fully cached, unless its data is what could not be reached. */
static double
cached_share(void)
{
	if (summary.total_bytes > 0)
		return (double)summary.cached_bytes / (double)summary.total_bytes;
	return summary.unreadable + summary.broken_links + summary.outside_links == 0 &&
	       (summary.codes & (ENDED_EARLY | 1U << CLI_EXIT_FAILED)) == 0;
}

static void
report_cached_share(void)
{
	uint64_t cached = summary.cached_bytes, total = summary.total_bytes;
	uint64_t whole = cached_share() > 0 ? total : MAX(total, 1);
	char min[QUANTITY_TEXT_SIZE];

	if (!summary.cmdline->json)
		printf("%g%% cached: %s of %s\n", units_percent(cached, whole), SIZE_TEXT(cached),
		       SIZE_TEXT(total));
	if ((long double)cached * QUANTITY_WHOLE < (long double)whole * summary.cmdline->min_share)
		add_message(CLI_EXIT_BELOW_MIN, "less than %s is cached",
			    quantity_format(QUANTITY_SHARE, summary.cmdline->min_share, min));
}

static void
report_incomplete(void)
{
	if (summary.unreadable > 0)
		add_message(CLI_EXIT_UNREADABLE,
			    "files and directories that could not be read: %" PRIu64,
			    summary.unreadable);
	if (summary.broken_links > 0)
		add_message(CLI_EXIT_OK, "symbolic links that lead to no file: %" PRIu64,
			    summary.broken_links);
	if (summary.outside_links > 0)
		add_message(CLI_EXIT_OK,
			    "symbolic links left out, as they lead out of the export: %" PRIu64,
			    summary.outside_links);
	if (summary.uncached > 0)
		add_message(CLI_EXIT_OK,
			    "directories and links left out for \"cache = no\": %" PRIu64,
			    summary.uncached);
	if (summary.changing > 0)
		add_message(CLI_EXIT_OK,
			    "files whose data was not kept, as they are changing: %" PRIu64,
			    summary.changing);
	if (summary.blocks_full && summary.cmdline->cluster)
		add_message(CLI_EXIT_TOO_LARGE,
			    "the shared tier ran out of room while loading %s; give "
			    "its nodes more room, or lower keep in [cluster]",
			    SIZE_TEXT(summary.total_bytes));
	else if (summary.blocks_full)
		add_message(CLI_EXIT_TOO_LARGE,
			    "the cache ran out of room while loading %s; see nfsplus-status for "
			    "its disks, and nfsplus datasets for what is pinned",
			    SIZE_TEXT(summary.total_bytes));
	if (summary.metadata_full)
		add_message(CLI_EXIT_TOO_LARGE,
			    "the tree did not fit in the cache; raise metadata_memory in "
			    "[cache], or drop another tree");
	else if (summary.unkept > 0)
		add_message(CLI_EXIT_OK,
			    "directories whose listings were not kept, as "
			    "they are changing: %" PRIu64,
			    summary.unkept);
}

static void
set_count_field(const char *key, uint64_t count)
{
	json_object_set_new(summary.fields, key, json_integer((json_int_t)count));
}

static void
set_data_fields(void)
{
	set_count_field("bytes", summary.total_bytes);
	if (summary.cmdline->check) {
		set_count_field("cached_bytes", summary.cached_bytes);
		json_object_set_new(summary.fields, "cached_share", json_real(cached_share()));
	} else {
		set_count_field("loaded_bytes", summary.bytes + summary.bytes_in_progress);
		set_count_field("changing", summary.changing);
		json_object_set_new(summary.fields, "background", json_boolean(summary.detached));
	}
}

static void
print_summary(const char *outcome)
{
	bool only_measured = summary.cmdline->check || summary.detached;
	uint64_t files = only_measured ? summary.found : summary.done + summary.in_progress;
	double seconds =
		(double)(int64_t)((clock_seconds(clock_now()) - summary.started_at) * 1000) / 1000;
	json_t *json;

	if (!summary.cmdline->json) {
		if (summary.on_terminal && summary.detached)
			fprintf(stderr, "loading %s in the background; see nfsplus %s\n",
				SIZE_TEXT(summary.total_bytes),
				summary.cmdline->cluster ? "warm --cluster --check" : "datasets");
		else if (summary.on_terminal && files > 0 && !only_measured)
			fprintf(stderr, "warmed %s for %" PRIu64 " item%s in %.1f s\n",
				summary.is_data_warm
					? SIZE_TEXT(summary.bytes + summary.bytes_in_progress)
					: "the metadata",
				files, plural(files), seconds);
		return;
	}
	json = json_pack("{s:s, s:s, s:o*, s:O}", "command", summary.cmdline->command, "outcome",
			 outcome, "seconds", summary.timed ? json_real(seconds) : NULL, "messages",
			 summary.messages);
	if (summary.is_warm) {
		set_count_field("files", files);
		set_count_field("unreadable", summary.unreadable);
		set_count_field("broken_links", summary.broken_links);
		set_count_field("outside_links", summary.outside_links);
	}
	if (summary.is_data_warm)
		set_data_fields();
	json_object_update(json, summary.fields);
	command_print_json(json);
}

static _Noreturn void
exit_locked(void)
{
	/* The first of these codes that any message had becomes the exit code. */
	static const struct {
		enum cli_exit_code code;
		const char *name;
	} outcomes[] = {
		{ CLI_EXIT_NO_DAEMON, "no_daemon" },
		{ CLI_EXIT_TIMED_OUT, "timed_out" },
		{ CLI_EXIT_FAILED, "failed" },
		{ CLI_EXIT_TOO_LARGE, "too_large" },
		{ CLI_EXIT_BELOW_MIN, "below_min" },
		{ CLI_EXIT_UNREADABLE, "unreadable" },
		{ CLI_EXIT_OK, "ok" },
	};
	size_t i = 0;

	erase_bar();
	if (summary.cmdline->check && summary.found > 0 &&
	    (summary.codes & (ENDED_EARLY | 1U << CLI_EXIT_FAILED)) == 0)
		report_cached_share();
	report_incomplete();
	while (outcomes[i].code != CLI_EXIT_OK && (summary.codes & 1U << outcomes[i].code) == 0)
		i++;
	print_summary(outcomes[i].name);
	cmdline_exit(summary.cmdline, (int)outcomes[i].code);
}

void
summary_exit(void)
{
	pthread_mutex_lock(&lock);
	exit_locked();
}

static void *
timeout_thread(void *unused)
{
	uint64_t timeout = summary.cmdline->timeout;
	struct timespec left = { (time_t)(timeout / QUANTITY_SECOND),
				 (long)(timeout % QUANTITY_SECOND) };
	char text[QUANTITY_TEXT_SIZE];

	(void)unused;
	while (nanosleep(&left, &left) != 0)
		continue;
	pthread_mutex_lock(&lock);
	add_message(CLI_EXIT_TIMED_OUT, "timed out after %s%s",
		    quantity_format(QUANTITY_TIME, timeout, text),
		    summary.is_warm ? "; what was loaded stays cached" : "");
	exit_locked();
}

/*
 * timeout_thread() does not exist in the child. alarm() is enough there, because the child never
 * touches a mount.
 */
pid_t
summary_fork(void)
{
	double left;
	pid_t child;

	pthread_mutex_lock(&lock);
	left = summary.started_at + (double)summary.cmdline->timeout / QUANTITY_SECOND -
	       clock_seconds(clock_now());
	child = fork();
	summary.detached = child > 0;
	if (child == 0 && summary.cmdline->timeout != 0) {
		signal(SIGALRM, SIG_DFL);
		alarm((unsigned)MIN(MAX(left, 0) + 1, INT_MAX));
	}
	pthread_mutex_unlock(&lock);
	return child;
}

void
summary_begin(const struct cmdline *cmdline)
{
	const char *term = getenv("TERM");

	summary.cmdline = cmdline;
	summary.is_warm = strcmp(cmdline->command, "warm") == 0;
	summary.is_data_warm = summary.is_warm && !cmdline->metadata_only;
	summary.on_terminal = isatty(STDERR_FILENO) && (term == NULL || strcmp(term, "dumb") != 0);
	summary.messages = json_array();
	summary.fields = json_object();
}

void
summary_start_timer(void)
{
	pthread_t thread;

	summary.timed = true;
	summary.started_at = summary.loading_since = clock_seconds(clock_now());
	if (summary.cmdline->timeout == 0)
		return;
	if (pthread_create(&thread, NULL, timeout_thread, NULL) != 0)
		summary_fail(CLI_EXIT_FAILED, "--timeout", "cannot start a thread");
	pthread_detach(thread);
}
