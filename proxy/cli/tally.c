#include "proxy/cli/tally.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/clock.h"
#include "proxy/base/plural.h"
#include "proxy/cli/bar.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/size.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

#define MAX_MESSAGES 100 /* in the JSON */

#define CUT_SHORT (1U << TALLY_NO_DAEMON | 1U << TALLY_TIMED_OUT)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	const struct options *options;
	const char *command;
	bool warm, timed, terminal, drawn, told_no_ttl;
	double started_at, loading_since;
	unsigned codes; /* a bit for each that applies */
	json_t *messages, *report;

	uint64_t done, unreadable, uncached, unkept; /* by the requests that have ended */
	uint64_t bytes, changing;
	uint64_t under_way, bytes_under_way; /* done by the present one */

	/* Of a warm-up of data. */
	uint64_t found, total_bytes, cached_bytes;
	bool data, loading, detached;
	bool crowded, no_room; /* the metadata cache, and the block cache */
} tally;

static void
erase_bar(void)
{
	if (tally.drawn)
		fputs("\r\033[K", stderr);
	tally.drawn = false;
}

/* Takes the message over. */
static void
say(enum tally_code code, json_t *message)
{
	tally.codes |= 1U << code;
	erase_bar();
	if (message != NULL)
		fprintf(stderr, "%s: %s\n", tally.options->program, json_string_value(message));
	if (json_array_size(tally.messages) < MAX_MESSAGES)
		json_array_append(tally.messages, message);
	json_decref(message);
}

static void
say_of(enum tally_code code, const char *subject, const char *cause)
{
	say(code, json_sprintf("%s: %s", subject, cause));
}

void
tally_say(enum tally_code code, const char *text)
{
	pthread_mutex_lock(&lock);
	say(code, json_string(text));
	pthread_mutex_unlock(&lock);
}

void
tally_fail(enum tally_code code, const char *subject, const char *cause)
{
	char safe[ESCAPE_SIZE(PATH_MAX)];

	pthread_mutex_lock(&lock);
	say_of(code, escape_string(safe, sizeof(safe), subject), cause);
	pthread_mutex_unlock(&lock);
}

static void
draw_bar(const struct bar *bar)
{
	struct winsize window = { 0 };
	char line[BAR_SIZE];

	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%s\033[K",
		bar_format(bar, window.ws_col > 0 ? window.ws_col : 80, line));
	tally.drawn = true;
}

void
tally_progress(const json_t *progress, bool last)
{
	struct bar bar = { .in_bytes = tally.loading };

	pthread_mutex_lock(&lock);
	tally.under_way = count_of(progress, "done");
	tally.bytes_under_way = count_of(progress, "bytes");
	if (tally.loading) {
		bar.done = tally.bytes + tally.bytes_under_way;
		bar.found = tally.total_bytes;
		bar.counted = true;
	} else {
		bar.done = tally.done + tally.under_way;
		bar.found = tally.found + tally.done + count_of(progress, "found");
		bar.counted = last && json_is_true(json_object_get(progress, "counted"));
	}
	bar.seconds = clock_seconds(clock_now()) - tally.loading_since;
	if (bar.done == 0)
		tally.loading_since = clock_seconds(clock_now());
	if (tally.terminal && tally.warm)
		draw_bar(&bar);
	pthread_mutex_unlock(&lock);
}

static void
tell_note(const json_t *note, const char *path)
{
	const char *kind = printable_of(note, "kind");
	enum tally_code code = tally.warm ? TALLY_FAILED : TALLY_OK;

	if (strcmp(kind, "gone") == 0) {
		say_of(code, path,
		       tally.warm ? "no such file or folder"
				  : "it is not on the NAS, and the cache now knows that");
	} else if (strcmp(kind, "uncached") == 0) {
		say_of(code, path, "it is not cached, as the conf file has \"cache = no\" for it");
	} else if (strcmp(kind, "no_ttl") != 0) {
		say_of(TALLY_FAILED, path, printable_of(note, "cause"));
	} else if (!tally.told_no_ttl && strcmp(tally.command, "drop") != 0) {
		tally.told_no_ttl = true;
		say_of(TALLY_OK, path,
		       tally.warm ? "its ttl is 0, so every open still asks the NAS; give it a ttl "
				    "in a [rule]"
				  : "its ttl is 0, so it is checked with the NAS in any case");
	}
}

static const char *
path_of(const json_t *note, const json_t *typed)
{
	return json_is_object(note)
		       ? json_string_value(json_array_get(typed, count_of(note, "path")))
		       : NULL;
}

static void
tell_notes(const json_t *result, const json_t *typed)
{
	const json_t *note;
	const char *path;
	size_t i;

	json_array_foreach(json_object_get(result, "notes"), i, note)
		if ((path = path_of(note, typed)) != NULL)
			tell_note(note, path);
}

static void
add_result(const json_t *result, const json_t *typed)
{
	const json_t *first = json_object_get(result, "first_unreadable");
	const char *path;

	if (tally.unreadable == 0 && (path = path_of(first, typed)) != NULL)
		say(TALLY_UNREADABLE, json_sprintf("%s%s: %s", path, printable_of(first, "below"),
						   printable_of(first, "cause")));
	if (json_is_true(json_object_get(result, "spared")))
		say(TALLY_OK, json_string("data that others have pinned stays cached; only they or "
					  "root may drop it"));
	tally.crowded |= json_is_true(json_object_get(result, "too_large"));
	tally.no_room |= json_is_true(json_object_get(result, "no_room"));
	tally.under_way = tally.bytes_under_way = 0;
	tally.done += count_of(result, "done");
	tally.bytes += count_of(result, "bytes");
	tally.unreadable += count_of(result, "unreadable");
	tally.uncached += count_of(result, "uncached");
	tally.unkept += count_of(result, "unkept");
	tally.changing += count_of(result, "changing");
}

void
tally_result(const json_t *result, const json_t *typed)
{
	pthread_mutex_lock(&lock);
	tell_notes(result, typed);
	add_result(result, typed);
	pthread_mutex_unlock(&lock);
}

static void
add_bytes(uint64_t *sum, uint64_t more)
{
	*sum = MIN(*sum + more, INT64_MAX);
}

void
tally_measured(const json_t *result, json_t *typed)
{
	const json_t *note;
	size_t i;

	pthread_mutex_lock(&lock);
	tell_notes(result, typed);
	/* Otherwise the loading will meet what is unreadable, and count it. */
	if ((tally.options->check && !tally.options->cluster) || tally.options->background)
		add_result(result, typed);
	json_array_foreach(json_object_get(result, "notes"), i, note) {
		if (strcmp(printable_of(note, "kind"), "no_ttl") != 0)
			json_array_set_new(typed, count_of(note, "path"), json_null());
	}
	tally.found += count_of(result, "found");
	add_bytes(&tally.total_bytes, count_of(result, "total_bytes"));
	add_bytes(&tally.cached_bytes, count_of(result, "cached_bytes"));
	pthread_mutex_unlock(&lock);
}

static void
tell_misfit(const json_t *misfit)
{
	const char *rule = json_string_value(json_object_get(misfit, "rule"));

	say(TALLY_TOO_LARGE,
	    json_sprintf("it does not fit: it needs %s of the cache, %s%s%s%s allows %s, and %s of "
			 "that is pinned; raise the limit, or unpin a dataset",
			 SIZE_TEXT(count_of(misfit, "needed_bytes")),
			 printable_of(misfit, "setting"), rule != NULL ? " in [rule " : "",
			 rule != NULL ? ESCAPED(rule) : "", rule != NULL ? "]" : "",
			 SIZE_TEXT(count_of(misfit, "limit_bytes")),
			 SIZE_TEXT(count_of(misfit, "pinned_bytes"))));
}

void
tally_enrolled(const json_t *result)
{
	json_t *misfit = json_object_get(result, "misfit");

	pthread_mutex_lock(&lock);
	tally.loading = json_is_true(json_object_get(result, "enrolled"));
	tally.loading_since = clock_seconds(clock_now());
	if (misfit != NULL) {
		tell_misfit(misfit);
		json_object_set(tally.report, "misfit", misfit);
	}
	pthread_mutex_unlock(&lock);
}

uint64_t
tally_begin_sharing(void)
{
	pthread_mutex_lock(&lock);
	tally.loading = true;
	tally.loading_since = clock_seconds(clock_now());
	tally.cached_bytes = 0;
	pthread_mutex_unlock(&lock);
	return tally.total_bytes;
}

bool
tally_shared(const json_t *result, const json_t *typed, bool last_pass)
{
	json_t *misfit = json_object_get(result, "misfit");
	bool go_on = misfit == NULL && !json_is_true(json_object_get(result, "no_room"));

	pthread_mutex_lock(&lock);
	if (misfit != NULL) {
		say(TALLY_TOO_LARGE,
		    json_sprintf("it does not fit: it needs %s, and the cluster's tier has room "
				 "for %s; raise the engine's maxmemory, or add nodes to it",
				 SIZE_TEXT(count_of(misfit, "needed_bytes")),
				 SIZE_TEXT(count_of(misfit, "limit_bytes"))));
		json_object_set(tally.report, "misfit", misfit);
	} else if (last_pass || !go_on) {
		tell_notes(result, typed);
		add_result(result, typed);
		tally.cached_bytes = tally.bytes;
	}
	pthread_mutex_unlock(&lock);
	return go_on;
}

void
tally_report(const char *key, json_t *value)
{
	pthread_mutex_lock(&lock);
	json_object_set_new(tally.report, key, value);
	pthread_mutex_unlock(&lock);
}

static void
tell_share(void)
{
	uint64_t cached = tally.cached_bytes, total = tally.total_bytes;
	char min[QUANTITY_TEXT_SIZE];

	if (!tally.options->json)
		printf("%g%% cached: %s of %s\n", size_percent(cached, total), SIZE_TEXT(cached),
		       SIZE_TEXT(total));
	if ((long double)cached * QUANTITY_WHOLE < (long double)total * tally.options->min)
		say(TALLY_BELOW_MIN,
		    json_sprintf("less than %s is cached",
				 quantity_format(QUANTITY_SHARE, tally.options->min, min)));
}

static void
tell_shortfall(void)
{
	if (tally.unreadable > 0)
		say(TALLY_UNREADABLE,
		    json_sprintf("files and folders that could not be read: %" PRIu64,
				 tally.unreadable));
	if (tally.uncached > 0)
		say(TALLY_OK,
		    json_sprintf("folders left out for \"cache = no\": %" PRIu64, tally.uncached));
	if (tally.changing > 0)
		say(TALLY_OK,
		    json_sprintf("files whose data was not kept, as they are changing: %" PRIu64,
				 tally.changing));
	if (tally.no_room && tally.options->cluster)
		say(TALLY_TOO_LARGE,
		    json_sprintf("the cluster's tier ran out of room while loading %s; raise the "
				 "engine's maxmemory, or lower keep in [cluster]",
				 SIZE_TEXT(tally.total_bytes)));
	else if (tally.no_room)
		say(TALLY_TOO_LARGE,
		    json_sprintf("the cache ran out of room while loading %s; see nfsplus-status "
				 "for its disks, and nfsplus datasets for what is pinned",
				 SIZE_TEXT(tally.total_bytes)));
	if (tally.crowded)
		say(TALLY_TOO_LARGE,
		    json_string("the tree did not fit in the cache; raise metadata_memory in "
				"[cache], or drop another tree"));
	else if (tally.unkept > 0)
		say(TALLY_OK,
		    json_sprintf(
			    "folders whose listings were not kept, as they are changing: %" PRIu64,
			    tally.unkept));
}

static void
report_count(const char *key, uint64_t count)
{
	json_object_set_new(tally.report, key, json_integer((json_int_t)count));
}

static void
report_data(void)
{
	double share =
		tally.total_bytes > 0 ? (double)tally.cached_bytes / (double)tally.total_bytes : 1;

	report_count("bytes", tally.total_bytes);
	if (tally.options->check) {
		report_count("cached_bytes", tally.cached_bytes);
		json_object_set_new(tally.report, "cached_share", json_real(share));
	} else {
		report_count("loaded_bytes", tally.bytes + tally.bytes_under_way);
		report_count("changing", tally.changing);
		json_object_set_new(tally.report, "background", json_boolean(tally.detached));
	}
}

static void
print_summary(const char *outcome)
{
	bool only_measured = tally.options->check || tally.detached;
	uint64_t files = only_measured ? tally.found : tally.done + tally.under_way;
	double seconds =
		(double)(int64_t)((clock_seconds(clock_now()) - tally.started_at) * 1000) / 1000;
	json_t *summary;

	if (!tally.options->json) {
		if (tally.terminal && tally.detached)
			fprintf(stderr, "loading %s in the background; see nfsplus %s\n",
				SIZE_TEXT(tally.total_bytes),
				tally.options->cluster ? "warm --cluster --check" : "datasets");
		else if (tally.terminal && files > 0 && !only_measured)
			fprintf(stderr, "warmed %s of %" PRIu64 " item%s in %.1f s\n",
				tally.data ? SIZE_TEXT(tally.bytes + tally.bytes_under_way)
					   : "the metadata",
				files, plural(files), seconds);
		return;
	}
	summary = json_pack("{s:s, s:s, s:o*, s:O}", "command", tally.command, "outcome", outcome,
			    "seconds", tally.timed ? json_real(seconds) : NULL, "messages",
			    tally.messages);
	if (tally.warm) {
		report_count("files", files);
		report_count("unreadable", tally.unreadable);
	}
	if (tally.data)
		report_data();
	json_object_update(summary, tally.report);
	command_print_json(summary);
	json_decref(summary);
}

static _Noreturn void
end_locked(void)
{
	/* The first that applies counts. */
	static const struct {
		enum tally_code code;
		const char *name;
	} outcomes[] = {
		{ TALLY_NO_DAEMON, "no_daemon" },
		{ TALLY_TIMED_OUT, "timed_out" },
		{ TALLY_FAILED, "failed" },
		{ TALLY_TOO_LARGE, "too_large" },
		{ TALLY_BELOW_MIN, "below_min" },
		{ TALLY_UNREADABLE, "unreadable" },
		{ TALLY_OK, "ok" },
	};
	size_t i = 0;

	erase_bar();
	if (tally.options->check && tally.found > 0 && (tally.codes & CUT_SHORT) == 0)
		tell_share();
	tell_shortfall();
	while (outcomes[i].code != TALLY_OK && (tally.codes & 1U << outcomes[i].code) == 0)
		i++;
	print_summary(outcomes[i].name);
	options_exit(tally.options, (int)outcomes[i].code);
}

void
tally_end(void)
{
	pthread_mutex_lock(&lock);
	end_locked();
}

static void *
watch_clock(void *unused)
{
	uint64_t timeout = tally.options->timeout;
	struct timespec left = { (time_t)(timeout / QUANTITY_SECOND),
				 (long)(timeout % QUANTITY_SECOND) };
	char text[QUANTITY_TEXT_SIZE];

	(void)unused;
	while (nanosleep(&left, &left) != 0)
		continue;
	pthread_mutex_lock(&lock);
	say(TALLY_TIMED_OUT,
	    json_sprintf("timed out after %s%s", quantity_format(QUANTITY_TIME, timeout, text),
			 tally.warm ? "; what was loaded stays cached" : ""));
	end_locked();
}

/* The child has no thread to watch the clock, but it looks at no mount, so a signal will do. */
pid_t
tally_fork(void)
{
	double left;
	pid_t child;

	pthread_mutex_lock(&lock);
	left = tally.started_at + (double)tally.options->timeout / QUANTITY_SECOND -
	       clock_seconds(clock_now());
	child = fork();
	tally.detached = child > 0;
	if (child == 0 && tally.options->timeout != 0) {
		signal(SIGALRM, SIG_DFL);
		alarm((unsigned)MIN(MAX(left, 0) + 1, INT_MAX));
	}
	pthread_mutex_unlock(&lock);
	return child;
}

void
tally_begin(const struct options *options, const char *command)
{
	const char *term = getenv("TERM");

	tally.options = options;
	tally.command = command;
	tally.warm = strcmp(command, "warm") == 0;
	tally.data = tally.warm && !options->metadata_only;
	tally.terminal = isatty(STDERR_FILENO) && (term == NULL || strcmp(term, "dumb") != 0);
	tally.messages = json_array();
	tally.report = json_object();
}

void
tally_keep_time(void)
{
	pthread_t thread;

	tally.timed = true;
	tally.started_at = tally.loading_since = clock_seconds(clock_now());
	if (tally.options->timeout == 0)
		return;
	if (pthread_create(&thread, NULL, watch_clock, NULL) != 0) {
		tally_fail(TALLY_FAILED, "--timeout", "cannot start a thread");
		tally_end();
	}
	pthread_detach(thread);
}
