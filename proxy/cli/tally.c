#include "proxy/cli/tally.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "proxy/cli/bar.h"
#include "proxy/cli/commands.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

#define MAX_MESSAGES 100 /* in the JSON */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	const struct options *options;
	const char *command;
	bool warm, terminal, drawn, told_no_ttl;
	double started_at, loading_since;
	unsigned codes; /* a bit for each that applies */
	json_t *messages;

	uint64_t done, unreadable, uncached, unkept; /* by the requests that have ended */
	uint64_t under_way;                          /* done by the present one */
} tally;

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t
count_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* The daemon has escaped it already. */
static const char *
text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL && escape_is_printable(text) ? text : "";
}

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
	struct bar bar;

	pthread_mutex_lock(&lock);
	tally.under_way = count_of(progress, "done");
	bar.done = tally.done + tally.under_way;
	bar.found = tally.done + count_of(progress, "found");
	bar.counted = last && json_is_true(json_object_get(progress, "counted"));
	bar.seconds = now() - tally.loading_since;
	if (bar.done == 0)
		tally.loading_since = now();
	if (tally.terminal && tally.warm)
		draw_bar(&bar);
	pthread_mutex_unlock(&lock);
}

static void
tell_note(const json_t *note, const char *path)
{
	const char *kind = text_of(note, "kind");
	enum tally_code code = tally.warm ? TALLY_FAILED : TALLY_OK;

	if (strcmp(kind, "gone") == 0) {
		say_of(code, path,
		       tally.warm ? "no such file or folder"
				  : "it is not on the NAS, and the cache now knows that");
	} else if (strcmp(kind, "uncached") == 0) {
		say_of(code, path, "it is not cached, as the conf file has \"cache = no\" for it");
	} else if (strcmp(kind, "no_ttl") != 0) {
		say_of(TALLY_FAILED, path, text_of(note, "cause"));
	} else if (!tally.told_no_ttl) {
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

void
tally_result(const json_t *result, const json_t *typed)
{
	const json_t *first = json_object_get(result, "first_unreadable"), *note;
	const char *path;
	size_t i;

	pthread_mutex_lock(&lock);
	json_array_foreach(json_object_get(result, "notes"), i, note)
		if ((path = path_of(note, typed)) != NULL)
			tell_note(note, path);
	if (tally.unreadable == 0 && (path = path_of(first, typed)) != NULL)
		say(TALLY_UNREADABLE, json_sprintf("%s%s: %s", path, text_of(first, "below"),
						   text_of(first, "cause")));
	if (json_is_true(json_object_get(result, "too_large")))
		tally.codes |= 1U << TALLY_TOO_LARGE;
	tally.under_way = 0;
	tally.done += count_of(result, "done");
	tally.unreadable += count_of(result, "unreadable");
	tally.uncached += count_of(result, "uncached");
	tally.unkept += count_of(result, "unkept");
	pthread_mutex_unlock(&lock);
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
	if ((tally.codes & 1U << TALLY_TOO_LARGE) != 0)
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
print_summary(const char *outcome)
{
	uint64_t files = tally.done + tally.under_way;
	double seconds = (double)(int64_t)((now() - tally.started_at) * 1000) / 1000;
	json_t *summary;

	if (!tally.options->json) {
		if (tally.terminal && files > 0)
			fprintf(stderr, "warmed the metadata of %" PRIu64 " file%s in %.1f s\n",
				files, files == 1 ? "" : "s", seconds);
		return;
	}
	summary = json_pack("{s:s, s:s, s:f, s:O}", "command", tally.command, "outcome", outcome,
			    "seconds", seconds, "messages", tally.messages);
	if (tally.warm) {
		json_object_set_new(summary, "files", json_integer((json_int_t)files));
		json_object_set_new(summary, "unreadable",
				    json_integer((json_int_t)tally.unreadable));
	}
	json_dumpf(summary, stdout, COMMAND_JSON_STYLE);
	putchar('\n');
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
		{ TALLY_NO_DAEMON, "no_daemon" },   { TALLY_TIMED_OUT, "timed_out" },
		{ TALLY_FAILED, "failed" },         { TALLY_TOO_LARGE, "too_large" },
		{ TALLY_UNREADABLE, "unreadable" }, { TALLY_OK, "ok" },
	};
	size_t i = 0;

	erase_bar();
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

void
tally_begin(const struct options *options, const char *command)
{
	const char *term = getenv("TERM");
	pthread_t thread;

	tally.options = options;
	tally.command = command;
	tally.warm = strcmp(command, "warm") == 0;
	tally.terminal = isatty(STDERR_FILENO) && (term == NULL || strcmp(term, "dumb") != 0);
	tally.started_at = tally.loading_since = now();
	tally.messages = json_array();
	if (options->timeout == 0)
		return;
	if (pthread_create(&thread, NULL, watch_clock, NULL) != 0) {
		tally_fail(TALLY_FAILED, "--timeout", "cannot start a thread");
		tally_end();
	}
	pthread_detach(thread);
}
