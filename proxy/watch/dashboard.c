#include "proxy/watch/dashboard.h"

#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/plural.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/units.h"
#include "proxy/cli/verdict.h"
#include "proxy/config/escape.h"

#define LINK_FIGURES "%9s %9s %7s %6s %6s "
#define STATE_WIDTH 8
#define FIGURES_WIDTH 42
#define LEAST_HISTORY 10
#define NAME_WIDTH 14 /* of a user, a limit or a tier */
#define MAX_LISTED 4  /* users, and limits */

/* The result lasts until the end of the enclosing block. */
#define SHOW(format, value) show(format, (value), (char[UNITS_TEXT_SIZE]){ 0 })

static const char *
show(void (*format)(double value, char text[UNITS_TEXT_SIZE]), double value,
     char text[UNITS_TEXT_SIZE])
{
	if (isnan(value))
		return "-";
	format(value, text);
	return text;
}

static void
as_count(double count, char text[UNITS_TEXT_SIZE])
{
	if (count < 99999.5)
		snprintf(text, UNITS_TEXT_SIZE, "%.0f", count);
	else
		units_scaled(count, 1000, text);
}

static void
as_size(double bytes, char text[UNITS_TEXT_SIZE])
{
	units_scaled(bytes, 1024, text);
}

/* Rounded down, so that 100% means all. */
static void
as_share(double share, char text[UNITS_TEXT_SIZE])
{
	snprintf(text, UNITS_TEXT_SIZE, "%u%%", (unsigned)MIN(MAX(100 * share, 0), 1e6));
}

static void
as_delay(double seconds, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { "us", "ms", "s" };
	double value = seconds * 1e6;
	size_t unit = 0;

	for (; value >= 999.5 && unit < 2; unit++)
		value /= 1000;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f%s", value < 9.95 ? 1 : 0, value, units[unit]);
}

/* Unlike number_of(), it tells what is absent from 0. */
static double
number(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

static double
lately(const json_t *object, const char *key)
{
	return number(json_object_get(object, "recent"), key);
}

static bool
is(const json_t *object, const char *state)
{
	return strcmp(text_of(object, "state"), state) == 0;
}

static void
put_verdict(struct canvas *canvas, enum verdict verdict)
{
	if (verdict == VERDICT_OK)
		canvas_put(canvas, INK_GREEN, "ok");
	else if (verdict == VERDICT_DEGRADED)
		canvas_put(canvas, INK_YELLOW, "degraded");
	else
		canvas_put(canvas, INK_RED, "down");
}

static void
put_use(struct canvas *canvas, const json_t *object, const char *used, const char *limit)
{
	canvas_put(canvas, INK_PLAIN, "%s", SHOW(as_size, number(object, used)));
	if (number(object, limit) > 0)
		canvas_put(canvas, INK_PLAIN, " of %s", SHOW(as_size, number(object, limit)));
}

static void
draw_daemon(struct canvas *canvas, const json_t *status)
{
	const json_t *process = json_object_get(status, "process");

	canvas_put(canvas, INK_BOLD, "nfsplusd  ");
	put_verdict(canvas, verdict_of_status(status));
	canvas_put(canvas, INK_PLAIN, "   up %s   CPU %s   memory %s   buffers ",
		   SHOW(units_age, number(status, "uptime_s")),
		   SHOW(as_share, lately(process, "cpu_share")),
		   SHOW(as_size, number(process, "rss_bytes")));
	put_use(canvas, json_object_get(status, "buffers"), "used", "limit");
	canvas_end_line(canvas);
}

/* How the links of one export are laid out. */
struct plan {
	bool locals;      /* a server has several links */
	unsigned name;    /* a longer name gets a line of its own */
	unsigned history; /* how many rates are shown */
	double peak;      /* the highest of them, so that the links can be compared */
};

static const json_t *
history_of(const json_t *link)
{
	return json_object_get(json_object_get(link, "recent"), "history");
}

static size_t
first_shown(const json_t *history, const struct plan *plan)
{
	return json_array_size(history) - MIN(json_array_size(history), plan->history);
}

static struct plan
plan_links(const json_t *links, unsigned columns)
{
	unsigned fixed = 1 + STATE_WIDTH + FIGURES_WIDTH;
	unsigned room = columns > fixed + LEAST_HISTORY ? columns - fixed - LEAST_HISTORY : 0;
	struct plan plan = { 0 };
	const json_t *link;
	size_t i;

	json_array_foreach(links, i, link)
		for (size_t j = 0; j < i && !plan.locals; j++)
			plan.locals = strcmp(text_of(link, "server"),
					     text_of(json_array_get(links, j), "server")) == 0;
	plan.name = (unsigned)strlen(plan.locals ? "SERVER LOCAL" : "SERVER");
	json_array_foreach(links, i, link) {
		size_t size = strlen(text_of(link, "server")) +
			      (plan.locals ? 1 + strlen(text_of(link, "local")) : 0);

		if (size <= MAX(room, strlen("255.255.255.255")))
			plan.name = MAX(plan.name, (unsigned)size);
	}
	plan.history = columns > fixed + plan.name ? columns - fixed - plan.name : 0;
	json_array_foreach(links, i, link) {
		const json_t *history = history_of(link);

		for (size_t j = first_shown(history, &plan); j < json_array_size(history); j++)
			plan.peak = MAX(plan.peak, json_number_value(json_array_get(history, j)));
	}
	return plan;
}

/* The lowest mark is for no traffic at all, and a blank for no answer. */
static void
put_history(struct canvas *canvas, const json_t *history, const struct plan *plan)
{
	static const char *const bars[] = { u8"\u2581", u8"\u2582", u8"\u2583", u8"\u2584",
					    u8"\u2585", u8"\u2586", u8"\u2587", u8"\u2588" };
	static const char *const marks[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	char line[3 * CANVAS_MAX_COLUMNS + 1] = "", *end = line;

	for (size_t i = first_shown(history, plan); i < json_array_size(history); i++) {
		const json_t *rate = json_array_get(history, i);
		double value = json_number_value(rate);
		size_t level = value > 0 ? 1 + (size_t)(6.5 * value / plan->peak) : 0;

		end = stpcpy(end, json_is_null(rate) ? " " : (canvas->utf8 ? bars : marks)[level]);
	}
	canvas_put(canvas, INK_CYAN, "%s", line);
}

static void
draw_link(struct canvas *canvas, const json_t *link, const struct plan *plan)
{
	const json_t *latency = json_object_get(link, "latency");
	bool dead = is(link, "down") || is(link, "rejected");

	canvas_put(canvas, INK_PLAIN, "%s", ESCAPED(text_of(link, "server")));
	if (plan->locals)
		canvas_put(canvas, INK_PLAIN, " %s", ESCAPED(text_of(link, "local")));
	if (canvas->column > plan->name)
		canvas_end_line(canvas);
	canvas_tab(canvas, plan->name + 1);
	canvas_put(canvas,
		   dead             ? INK_RED
		   : is(link, "up") ? INK_GREEN
				    : INK_YELLOW,
		   "%-*s", STATE_WIDTH, ESCAPED(text_of(link, "state")));
	if (dead) {
		canvas_put(canvas, INK_PLAIN, " for %s: %s",
			   SHOW(units_age, number(link, "since_s")),
			   ESCAPED(text_of(link, "reason")));
	} else {
		canvas_put(canvas, INK_PLAIN, LINK_FIGURES,
			   SHOW(units_rate, lately(link, "read_bytes_per_s")),
			   SHOW(units_rate, lately(link, "written_bytes_per_s")),
			   SHOW(as_count, lately(link, "calls_per_s")),
			   SHOW(as_delay, lately(latency, "p50_s")),
			   SHOW(as_delay, lately(latency, "p99_s")));
		put_history(canvas, history_of(link), plan);
	}
	canvas_end_line(canvas);
}

static void
draw_answers(struct canvas *canvas, const char *source, const json_t *latency)
{
	canvas_put(canvas, INK_PLAIN, "%-*s %6s calls/s   p50 %5s   p90 %5s   p99 %5s", NAME_WIDTH,
		   source, SHOW(as_count, lately(latency, "calls_per_s")),
		   SHOW(as_delay, lately(latency, "p50_s")),
		   SHOW(as_delay, lately(latency, "p90_s")),
		   SHOW(as_delay, lately(latency, "p99_s")));
	canvas_end_line(canvas);
}

static void
draw_export(struct canvas *canvas, const json_t *export)
{
	const json_t *links = json_object_get(export, "links"), *link;
	const json_t *latency = json_object_get(export, "latency");
	struct plan plan = plan_links(links, canvas->columns);
	size_t i;

	canvas_end_line(canvas);
	canvas_put(canvas, INK_BOLD, "%s  ", ESCAPED(text_of(export, "name")));
	put_verdict(canvas, verdict_of_export(export));
	canvas_put(canvas, INK_PLAIN, ": %zu of %zu link%s up", verdict_count_links(export, "up"),
		   json_array_size(links), plural(json_array_size(links)));
	if (json_is_true(json_object_get(export, "tls")))
		canvas_put(canvas, INK_PLAIN, "   TLS");
	canvas_end_line(canvas);
	draw_answers(canvas, "from the cache", json_object_get(latency, "cache"));
	draw_answers(canvas, "from the NAS", json_object_get(latency, "nas"));
	canvas_put(canvas, INK_BOLD, "%-*s %-*s" LINK_FIGURES "HISTORY", (int)plan.name,
		   plan.locals ? "SERVER LOCAL" : "SERVER", STATE_WIDTH, "STATE", "READ", "WRITE",
		   "CALLS/S", "P50", "P99");
	canvas_end_line(canvas);
	/* Those in trouble come first, as the last may be off the screen. */
	json_array_foreach(links, i, link)
		if (!is(link, "up"))
			draw_link(canvas, link, &plan);
	json_array_foreach(links, i, link)
		if (is(link, "up"))
			draw_link(canvas, link, &plan);
}

static void
put_hits(struct canvas *canvas, const char *name, const json_t *cache)
{
	canvas_put(canvas, INK_PLAIN, "%-*s %4s hits %6s/s   ", NAME_WIDTH, name,
		   SHOW(as_share, lately(cache, "hit_share")),
		   SHOW(as_count, lately(cache, "hits_per_s")));
}

static void
draw_disks(struct canvas *canvas, const json_t *blocks)
{
	const json_t *disks = json_object_get(blocks, "disks"), *disk;
	double read = 0, written = 0;
	size_t i, up = 0;

	json_array_foreach(disks, i, disk) {
		read += lately(disk, "read_bytes_per_s");
		written += lately(disk, "written_bytes_per_s");
		up += is(disk, "up");
	}
	canvas_put(canvas, INK_PLAIN, "%-*s ", NAME_WIDTH, "cache disks");
	canvas_put(canvas, up < json_array_size(disks) ? INK_YELLOW : INK_PLAIN, "%zu of %zu up",
		   up, json_array_size(disks));
	canvas_put(canvas, INK_PLAIN, "   read %s   write %s   ", SHOW(units_rate, read),
		   SHOW(units_rate, written));
	put_use(canvas, blocks, "disk_bytes", "disk_limit");
	canvas_end_line(canvas);
}

static void
draw_cache(struct canvas *canvas, const json_t *cache)
{
	const json_t *metadata = json_object_get(cache, "metadata");
	const json_t *blocks = json_object_get(cache, "blocks");
	double files = number(metadata, "files");

	canvas_end_line(canvas);
	put_hits(canvas, "metadata cache", metadata);
	put_use(canvas, metadata, "bytes", "limit");
	canvas_put(canvas, INK_PLAIN, " in memory, %s file%s", SHOW(as_count, files),
		   plural((uint64_t)files));
	canvas_end_line(canvas);
	put_hits(canvas, "block cache", blocks);
	put_use(canvas, blocks, "memory_bytes", "memory_limit");
	canvas_put(canvas, INK_PLAIN, " in memory, serving %s",
		   SHOW(units_rate, lately(blocks, "hit_bytes_per_s")));
	canvas_end_line(canvas);
	if (json_array_size(json_object_get(blocks, "disks")) > 0)
		draw_disks(canvas, blocks);
}

static void
draw_cluster(struct canvas *canvas, const json_t *cluster)
{
	if (!json_is_object(cluster))
		return;
	put_hits(canvas, "cluster", cluster);
	put_verdict(canvas, is(cluster, "up")         ? VERDICT_OK
			    : is(cluster, "degraded") ? VERDICT_DEGRADED
						      : VERDICT_DOWN);
	canvas_put(canvas, INK_PLAIN, ", ");
	put_use(canvas, cluster, "memory_bytes", "memory_limit");
	canvas_put(canvas, INK_PLAIN, ", serving %s",
		   SHOW(units_rate, lately(cluster, "hit_bytes_per_s")));
	canvas_end_line(canvas);
}

/* A call counts as much as a small transfer, so that both kinds of load show. */
static double
load_of(const json_t *consumer)
{
	const json_t *recent = json_object_get(consumer, "recent");

	return 32768 * number_of(recent, "calls_per_s") + number_of(recent, "bytes_per_s") +
	       number_of(recent, "read_bytes_per_s") + number_of(recent, "written_bytes_per_s");
}

/* Returns how many it has put in `top`, the busiest first. */
static size_t
find_busiest(const json_t *list, const json_t *top[MAX_LISTED + 1])
{
	const json_t *each;
	size_t i, count = 0;

	json_array_foreach(list, i, each) {
		size_t place = count;

		for (; place > 0 && load_of(top[place - 1]) < load_of(each); place--)
			top[place] = top[place - 1];
		top[place] = each;
		count = MIN(count + 1, MAX_LISTED);
	}
	return count;
}

static void
draw_users(struct canvas *canvas, const json_t *users)
{
	const json_t *top[MAX_LISTED + 1];
	size_t count = find_busiest(users, top);

	for (size_t i = 0; i < count && load_of(top[i]) > 0; i++) {
		uid_t uid = (uid_t)json_integer_value(json_object_get(top[i], "uid"));
		const struct passwd *account = getpwuid(uid);

		if (i == 0) {
			canvas_end_line(canvas);
			canvas_put(canvas, INK_BOLD, "%-*s %9s %9s %9s %9s", NAME_WIDTH, "USER",
				   "READ", "WRITE", "CALLS/S", "TO NAS/S");
			canvas_end_line(canvas);
		}
		if (account != NULL && strlen(account->pw_name) <= NAME_WIDTH)
			canvas_put(canvas, INK_PLAIN, "%s", ESCAPED(account->pw_name));
		else
			canvas_put(canvas, INK_PLAIN, "%u", uid);
		canvas_tab(canvas, NAME_WIDTH);
		canvas_put(canvas, INK_PLAIN, " %9s %9s %9s %9s",
			   SHOW(units_rate, lately(top[i], "read_bytes_per_s")),
			   SHOW(units_rate, lately(top[i], "written_bytes_per_s")),
			   SHOW(as_count, lately(top[i], "calls_per_s")),
			   SHOW(as_count, lately(top[i], "nas_calls_per_s")));
		canvas_end_line(canvas);
	}
}

static void
draw_limits(struct canvas *canvas, const json_t *limits)
{
	const json_t *top[MAX_LISTED + 1];
	size_t count = find_busiest(limits, top);

	if (count == 0)
		return;
	canvas_end_line(canvas);
	canvas_put(canvas, INK_BOLD, "%-*s %9s %9s %9s %9s %7s %8s", NAME_WIDTH, "LIMIT", "RATE",
		   "OF", "CALLS/S", "OF", "WEIGHT", "WAITING");
	canvas_end_line(canvas);
	for (size_t i = 0; i < count; i++) {
		char name[NAME_WIDTH + 1];

		canvas_put(canvas, INK_PLAIN, "%s",
			   escape_string(name, sizeof(name), text_of(top[i], "name")));
		canvas_tab(canvas, NAME_WIDTH);
		canvas_put(canvas, INK_PLAIN, " %9s %9s %9s %9s %7s",
			   SHOW(units_rate, lately(top[i], "bytes_per_s")),
			   SHOW(units_rate, number(top[i], "rate")),
			   SHOW(as_count, lately(top[i], "calls_per_s")),
			   SHOW(as_count, number(top[i], "iops")),
			   SHOW(as_count, number(top[i], "weight")));
		canvas_put(canvas, number(top[i], "waiting") > 0 ? INK_YELLOW : INK_PLAIN, " %8s",
			   SHOW(as_count, number(top[i], "waiting")));
		canvas_end_line(canvas);
	}
}

struct dashboard_body
dashboard_draw(struct canvas *canvas, const json_t *status)
{
	size_t i, warnings = json_array_size(json_object_get(status, "warnings"));
	struct dashboard_body body;
	const json_t *export;

	draw_daemon(canvas, status);
	if (warnings > 0) {
		canvas_put(canvas, INK_YELLOW, "%zu warning%s; see nfsplus-status", warnings,
			   plural(warnings));
		canvas_end_line(canvas);
	}
	body.first = canvas->count;
	json_array_foreach(json_object_get(status, "exports"), i, export)
		draw_export(canvas, export);
	body.count = canvas->count - body.first;
	draw_cache(canvas, json_object_get(status, "cache"));
	draw_cluster(canvas, json_object_get(status, "cluster"));
	draw_users(canvas, json_object_get(status, "users"));
	draw_limits(canvas, json_object_get(status, "limits"));
	return body;
}
