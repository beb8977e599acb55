#include "proxy/cli/dashboard.h"

#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/cli/field.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/units.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

#define LINK_STATS_FORMAT "%9s %9s %7s %6s %6s "
#define STATE_WIDTH 8
#define STATS_WIDTH 42
#define MIN_HISTORY_WIDTH 10
#define NAME_WIDTH 14 /* for the name of a user, a limit or a tier */
#define MAX_LISTED 4  /* the most users, and the most limits, that are shown */

/* Formats a value, or "-" for NAN. The result is valid until the end of the enclosing block. */
#define FORMAT_VALUE(format, value) format_value(format, (value), (char[UNITS_TEXT_SIZE]){ 0 })
#define FIELD_TEXT(format, object, key) FORMAT_VALUE(format, number_or_nan(object, key))
#define RECENT_TEXT(format, object, key) FORMAT_VALUE(format, recent_number(object, key))

static const char *
format_value(void (*format)(double value, char text[UNITS_TEXT_SIZE]), double value,
	     char text[UNITS_TEXT_SIZE])
{
	if (isnan(value))
		return "-";
	format(value, text);
	return text;
}

static void
format_count(double count, char text[UNITS_TEXT_SIZE])
{
	if (count < 99999.5)
		snprintf(text, UNITS_TEXT_SIZE, "%.0f", count);
	else
		units_format_scaled(count, 1000, text);
}

static void
format_size(double bytes, char text[UNITS_TEXT_SIZE])
{
	units_format_scaled(bytes, 1024, text);
}

/* Rounds down, so that 100% means all. */
static void
format_share(double share, char text[UNITS_TEXT_SIZE])
{
	snprintf(text, UNITS_TEXT_SIZE, "%u%%", (unsigned)MIN(MAX(100 * share, 0), 1e6));
}

static void
format_latency(double seconds, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { "us", "ms", "s" };
	double value = seconds * 1e6;
	size_t unit = 0;

	for (; value >= 999.5 && unit < 2; unit++)
		value /= 1000;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f%s", value < 9.95 ? 1 : 0, value, units[unit]);
}

/* Unlike field_number(), this distinguishes an absent member from 0. */
static double
number_or_nan(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

static double
recent_number(const json_t *object, const char *key)
{
	return number_or_nan(json_object_get(object, "recent"), key);
}

static void
put_status_code(struct screen *screen, enum status_code code)
{
	if (code == STATUS_CODE_OK)
		screen_printf(screen, STYLE_GREEN, "ok");
	else if (code == STATUS_CODE_DEGRADED)
		screen_printf(screen, STYLE_YELLOW, "degraded");
	else
		screen_printf(screen, STYLE_RED, "down");
}

static void
put_usage_and_limit(struct screen *screen, const json_t *object, const char *used,
		    const char *limit)
{
	screen_printf(screen, STYLE_PLAIN, "%s", FIELD_TEXT(format_size, object, used));
	if (number_or_nan(object, limit) > 0)
		screen_printf(screen, STYLE_PLAIN, " of %s",
			      FIELD_TEXT(format_size, object, limit));
}

static void
draw_daemon(struct screen *screen, const json_t *status)
{
	const json_t *process = json_object_get(status, "process");

	screen_printf(screen, STYLE_BOLD, "nfsplusd  ");
	put_status_code(screen, status_reply_code(status));
	screen_printf(screen, STYLE_PLAIN, "   up %s   CPU %s   memory %s   buffers ",
		      FIELD_TEXT(units_format_age, status, "uptime_s"),
		      RECENT_TEXT(format_share, process, "cpu_share"),
		      FIELD_TEXT(format_size, process, "rss_bytes"));
	put_usage_and_limit(screen, json_object_get(status, "buffers"), "used", "limit");
	screen_end_line(screen);
}

/* The column layout for the links of one export. */
struct link_layout {
	bool show_local;        /* set if some server has several links */
	unsigned name_width;    /* a longer name gets a line of its own */
	unsigned history_width; /* the number of rates that are shown */
	double peak_rate;       /* the highest rate shown; all links share this scale */
};

static const json_t *
link_history(const json_t *link)
{
	return json_object_get(json_object_get(link, "recent"), "history");
}

static size_t
first_shown(const json_t *history, const struct link_layout *layout)
{
	return json_array_size(history) - MIN(json_array_size(history), layout->history_width);
}

static struct link_layout
layout_links(const json_t *links, unsigned columns)
{
	unsigned fixed = 1 + STATE_WIDTH + STATS_WIDTH;
	unsigned max_name_width =
		columns > fixed + MIN_HISTORY_WIDTH ? columns - fixed - MIN_HISTORY_WIDTH : 0;
	struct link_layout layout = { 0 };
	const json_t *link;
	size_t i;

	json_array_foreach(links, i, link)
		for (size_t j = 0; j < i && !layout.show_local; j++)
			layout.show_local =
				strcmp(field_text(link, "server"),
				       field_text(json_array_get(links, j), "server")) == 0;
	layout.name_width = (unsigned)strlen(layout.show_local ? "SERVER LOCAL" : "SERVER");
	json_array_foreach(links, i, link) {
		size_t size = strlen(field_text(link, "server")) +
			      (layout.show_local ? 1 + strlen(field_text(link, "local")) : 0);

		if (size <= MAX(max_name_width, strlen("255.255.255.255")))
			layout.name_width = MAX(layout.name_width, (unsigned)size);
	}
	layout.history_width =
		columns > fixed + layout.name_width ? columns - fixed - layout.name_width : 0;
	json_array_foreach(links, i, link) {
		const json_t *history = link_history(link);

		for (size_t j = first_shown(history, &layout); j < json_array_size(history); j++)
			layout.peak_rate = MAX(layout.peak_rate,
					       json_number_value(json_array_get(history, j)));
	}
	return layout;
}

/*
 * Draws a link's rates as a sparkline. The lowest bar means no traffic at all, and a blank means
 * that the rate is unknown.
 */
static void
put_history(struct screen *screen, const json_t *history, const struct link_layout *layout)
{
	static const char *const bars[] = { u8"\u2581", u8"\u2582", u8"\u2583", u8"\u2584",
					    u8"\u2585", u8"\u2586", u8"\u2587", u8"\u2588" };
	static const char *const marks[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	char line[3 * SCREEN_MAX_COLUMNS + 1] = "", *end = line;

	for (size_t i = first_shown(history, layout); i < json_array_size(history); i++) {
		const json_t *rate = json_array_get(history, i);
		double value = json_number_value(rate);
		size_t level = value > 0 ? 1 + (size_t)(6.5 * value / layout->peak_rate) : 0;

		end = stpcpy(end, json_is_null(rate) ? " " : (screen->utf8 ? bars : marks)[level]);
	}
	screen_printf(screen, STYLE_CYAN, "%s", line);
}

static void
draw_link(struct screen *screen, const json_t *link, const struct link_layout *layout)
{
	const json_t *latency = json_object_get(link, "latency");
	bool dead = field_state_is(link, "down") || field_state_is(link, "rejected");

	screen_printf(screen, STYLE_PLAIN, "%s", ESCAPED(field_text(link, "server")));
	if (layout->show_local)
		screen_printf(screen, STYLE_PLAIN, " %s", ESCAPED(field_text(link, "local")));
	if (screen->column > layout->name_width)
		screen_end_line(screen);
	screen_pad_to(screen, layout->name_width + 1);
	screen_printf(screen,
		      dead                         ? STYLE_RED
		      : field_state_is(link, "up") ? STYLE_GREEN
						   : STYLE_YELLOW,
		      "%-*s", STATE_WIDTH, ESCAPED(field_text(link, "state")));
	if (dead) {
		screen_printf(screen, STYLE_PLAIN, " for %s: %s",
			      FIELD_TEXT(units_format_age, link, "since_s"),
			      ESCAPED(field_text(link, "reason")));
	} else {
		screen_printf(screen, STYLE_PLAIN, LINK_STATS_FORMAT,
			      RECENT_TEXT(units_format_rate, link, "read_bytes_per_s"),
			      RECENT_TEXT(units_format_rate, link, "written_bytes_per_s"),
			      RECENT_TEXT(format_count, link, "calls_per_s"),
			      RECENT_TEXT(format_latency, latency, "p50_s"),
			      RECENT_TEXT(format_latency, latency, "p99_s"));
		put_history(screen, link_history(link), layout);
	}
	screen_end_line(screen);
}

static void
draw_latency(struct screen *screen, const char *source, const json_t *latency)
{
	screen_printf(screen, STYLE_PLAIN, "%-*s %6s calls/s   p50 %5s   p90 %5s   p99 %5s",
		      NAME_WIDTH, source, RECENT_TEXT(format_count, latency, "calls_per_s"),
		      RECENT_TEXT(format_latency, latency, "p50_s"),
		      RECENT_TEXT(format_latency, latency, "p90_s"),
		      RECENT_TEXT(format_latency, latency, "p99_s"));
	screen_end_line(screen);
}

static void
draw_export(struct screen *screen, const json_t *export)
{
	const json_t *links = json_object_get(export, "links"), *link;
	const json_t *latency = json_object_get(export, "latency");
	struct link_layout layout = layout_links(links, screen->columns);
	size_t i;

	screen_end_line(screen);
	screen_printf(screen, STYLE_BOLD, "%s  ", ESCAPED(field_text(export, "name")));
	put_status_code(screen, status_reply_export_code(export));
	screen_printf(screen, STYLE_PLAIN, ": %zu of %zu link%s up",
		      status_reply_count_links(export, "up"), json_array_size(links),
		      plural(json_array_size(links)));
	if (field_is_true(export, "tls"))
		screen_printf(screen, STYLE_PLAIN, "   TLS");
	screen_end_line(screen);
	draw_latency(screen, "from the cache", json_object_get(latency, "cache"));
	draw_latency(screen, "from the NAS", json_object_get(latency, "nas"));
	screen_printf(screen, STYLE_BOLD, "%-*s %-*s" LINK_STATS_FORMAT "HISTORY",
		      (int)layout.name_width, layout.show_local ? "SERVER LOCAL" : "SERVER",
		      STATE_WIDTH, "STATE", "READ", "WRITE", "CALLS/S", "P50", "P99");
	screen_end_line(screen);
	/* Draw the links that are not up first, because the last lines may be off the screen. */
	json_array_foreach(links, i, link)
		if (!field_state_is(link, "up"))
			draw_link(screen, link, &layout);
	json_array_foreach(links, i, link)
		if (field_state_is(link, "up"))
			draw_link(screen, link, &layout);
}

static void
put_hits(struct screen *screen, const char *name, const json_t *cache)
{
	screen_printf(screen, STYLE_PLAIN, "%-*s %4s hits %6s/s   ", NAME_WIDTH, name,
		      RECENT_TEXT(format_share, cache, "hit_share"),
		      RECENT_TEXT(format_count, cache, "hits_per_s"));
}

static void
draw_disks(struct screen *screen, const json_t *blocks)
{
	const json_t *disks = json_object_get(blocks, "disks"), *disk;
	double read = 0, written = 0;
	size_t i, up = 0;

	json_array_foreach(disks, i, disk) {
		read += recent_number(disk, "read_bytes_per_s");
		written += recent_number(disk, "written_bytes_per_s");
		up += field_state_is(disk, "up");
	}
	screen_printf(screen, STYLE_PLAIN, "%-*s ", NAME_WIDTH, "cache disks");
	screen_printf(screen, up < json_array_size(disks) ? STYLE_YELLOW : STYLE_PLAIN,
		      "%zu of %zu up", up, json_array_size(disks));
	screen_printf(screen, STYLE_PLAIN, "   read %s   write %s   ",
		      FORMAT_VALUE(units_format_rate, read),
		      FORMAT_VALUE(units_format_rate, written));
	put_usage_and_limit(screen, blocks, "disk_bytes", "disk_limit");
	screen_end_line(screen);
}

static void
draw_cache(struct screen *screen, const json_t *cache)
{
	const json_t *metadata = json_object_get(cache, "metadata");
	const json_t *blocks = json_object_get(cache, "blocks");
	double files = number_or_nan(metadata, "files");

	screen_end_line(screen);
	put_hits(screen, "metadata cache", metadata);
	put_usage_and_limit(screen, metadata, "bytes", "limit");
	screen_printf(screen, STYLE_PLAIN, " in memory, %s file%s",
		      FORMAT_VALUE(format_count, files), plural((uint64_t)files));
	screen_end_line(screen);
	put_hits(screen, "block cache", blocks);
	put_usage_and_limit(screen, blocks, "memory_bytes", "memory_limit");
	screen_printf(screen, STYLE_PLAIN, " in memory, serving %s",
		      RECENT_TEXT(units_format_rate, blocks, "hit_bytes_per_s"));
	screen_end_line(screen);
	if (json_array_size(json_object_get(blocks, "disks")) > 0)
		draw_disks(screen, blocks);
}

static void
draw_cluster(struct screen *screen, const json_t *cluster)
{
	if (!json_is_object(cluster))
		return;
	put_hits(screen, "cluster", cluster);
	put_status_code(screen, field_state_is(cluster, "up")         ? STATUS_CODE_OK
				: field_state_is(cluster, "degraded") ? STATUS_CODE_DEGRADED
								      : STATUS_CODE_DOWN);
	screen_printf(screen, STYLE_PLAIN, ", ");
	put_usage_and_limit(screen, cluster, "memory_bytes", "memory_limit");
	screen_printf(screen, STYLE_PLAIN, ", serving %s",
		      RECENT_TEXT(units_format_rate, cluster, "hit_bytes_per_s"));
	screen_end_line(screen);
}

/*
 * Ranks a user or a limit by its traffic. A call counts as 32 KiB, so that both heavy metadata
 * traffic and heavy data traffic rank high.
 */
static double
consumer_load(const json_t *consumer)
{
	const json_t *recent = json_object_get(consumer, "recent");

	return 32768 * field_number(recent, "calls_per_s") + field_number(recent, "bytes_per_s") +
	       field_number(recent, "read_bytes_per_s") +
	       field_number(recent, "written_bytes_per_s");
}

/* Fills `top` with up to MAX_LISTED entries of `list`, busiest first, and returns their number. */
static size_t
find_busiest(const json_t *list, const json_t *top[MAX_LISTED + 1])
{
	const json_t *consumer;
	size_t i, count = 0;

	json_array_foreach(list, i, consumer) {
		size_t position = count;

		for (; position > 0 && consumer_load(top[position - 1]) < consumer_load(consumer);
		     position--)
			top[position] = top[position - 1];
		top[position] = consumer;
		count = MIN(count + 1, MAX_LISTED);
	}
	return count;
}

static void
draw_users(struct screen *screen, const json_t *users)
{
	const json_t *top[MAX_LISTED + 1];
	size_t count = find_busiest(users, top);

	for (size_t i = 0; i < count && consumer_load(top[i]) > 0; i++) {
		uid_t uid = (uid_t)field_integer(top[i], "uid");
		const struct passwd *account = getpwuid(uid);

		if (i == 0) {
			screen_end_line(screen);
			screen_printf(screen, STYLE_BOLD, "%-*s %9s %9s %9s %9s", NAME_WIDTH,
				      "USER", "READ", "WRITE", "CALLS/S", "TO NAS/S");
			screen_end_line(screen);
		}
		if (account != NULL && strlen(account->pw_name) <= NAME_WIDTH)
			screen_printf(screen, STYLE_PLAIN, "%s", ESCAPED(account->pw_name));
		else
			screen_printf(screen, STYLE_PLAIN, "%u", uid);
		screen_pad_to(screen, NAME_WIDTH);
		screen_printf(screen, STYLE_PLAIN, " %9s %9s %9s %9s",
			      RECENT_TEXT(units_format_rate, top[i], "read_bytes_per_s"),
			      RECENT_TEXT(units_format_rate, top[i], "written_bytes_per_s"),
			      RECENT_TEXT(format_count, top[i], "calls_per_s"),
			      RECENT_TEXT(format_count, top[i], "nas_calls_per_s"));
		screen_end_line(screen);
	}
}

static void
draw_limits(struct screen *screen, const json_t *limits)
{
	const json_t *top[MAX_LISTED + 1];
	size_t count = find_busiest(limits, top);

	if (count == 0)
		return;
	screen_end_line(screen);
	screen_printf(screen, STYLE_BOLD, "%-*s %9s %9s %9s %9s %7s %8s", NAME_WIDTH, "LIMIT",
		      "RATE", "OF", "CALLS/S", "OF", "WEIGHT", "WAITING");
	screen_end_line(screen);
	for (size_t i = 0; i < count; i++) {
		char name[NAME_WIDTH + 1];

		screen_printf(screen, STYLE_PLAIN, "%s",
			      escape_string(name, sizeof(name), field_text(top[i], "name")));
		screen_pad_to(screen, NAME_WIDTH);
		screen_printf(screen, STYLE_PLAIN, " %9s %9s %9s %9s %7s",
			      RECENT_TEXT(units_format_rate, top[i], "bytes_per_s"),
			      FIELD_TEXT(units_format_rate, top[i], "rate"),
			      RECENT_TEXT(format_count, top[i], "calls_per_s"),
			      FIELD_TEXT(format_count, top[i], "iops"),
			      FIELD_TEXT(format_count, top[i], "weight"));
		screen_printf(screen,
			      number_or_nan(top[i], "waiting") > 0 ? STYLE_YELLOW : STYLE_PLAIN,
			      " %8s", FIELD_TEXT(format_count, top[i], "waiting"));
		screen_end_line(screen);
	}
}

struct dashboard_body
dashboard_draw(struct screen *screen, const json_t *status)
{
	size_t i, warnings = json_array_size(json_object_get(status, "warnings"));
	struct dashboard_body body;
	const json_t *export;

	draw_daemon(screen, status);
	if (warnings > 0) {
		screen_printf(screen, STYLE_YELLOW, "%zu warning%s; see nfsplus-status", warnings,
			      plural(warnings));
		screen_end_line(screen);
	}
	body.first = screen->line_count;
	json_array_foreach(json_object_get(status, "exports"), i, export)
		draw_export(screen, export);
	body.count = screen->line_count - body.first;
	draw_cache(screen, json_object_get(status, "cache"));
	draw_cluster(screen, json_object_get(status, "cluster"));
	draw_users(screen, json_object_get(status, "users"));
	draw_limits(screen, json_object_get(status, "limits"));
	return body;
}
