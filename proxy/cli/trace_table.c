#include "proxy/cli/trace_table.h"

#include <pwd.h>
#include <stdio.h>
#include <time.h>

#include "proxy/cli/field.h"
#include "proxy/cli/units.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

#define TOP_ROWS 10
#define USER_CACHE_SIZE 256
#define USER_NAME_SIZE 64
#define DURATION_SIZE 24
#define DURATION_TEXT(seconds) format_duration((seconds), (char[DURATION_SIZE]){ 0 })

#define CALL_FORMAT "%-15s %-8s %-11s %7s %-15s %-13s %s"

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

void
trace_table_print_heading(void)
{
	printf(CALL_FORMAT "\n", "BEGAN", "USER", "PROCEDURE", "TOOK", "ANSWERED BY", "MISS",
	       "PATH");
}

void
trace_table_print_call(const json_t *call)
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

void
trace_table_print_profile(const json_t *profile)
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
