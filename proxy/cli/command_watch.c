/*
 * The command status --watch, which asks the daemon for its status once a second and shows a frame
 * for each reply. It runs on the main thread.
 */
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/dashboard.h"
#include "proxy/cli/recent_stats.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/terminal.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

#define INTERVAL SECOND
#define TIMEOUT_MS 2000 /* This is short because no key is read while waiting for the daemon. */
#define PLAIN_COLUMNS 80
#define MIN_BODY_ROWS 6

struct watch_state {
	const char *socket;
	bool json, on_terminal, colour, utf8;
	struct recent_stats recent;
	json_t *status; /* NULL if the last query failed; see errmsg */
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE];
	size_t scroll_offset, page_lines;
};

static void
fetch_status(struct watch_state *watch)
{
	json_decref(watch->status);
	watch->status = control_client_query(watch->socket, "status", TIMEOUT_MS, watch->errmsg);
	if (watch->status == NULL)
		return;
	if (status_reply_code(watch->status) != STATUS_CODE_NO_ANSWER) {
		recent_stats_add(&watch->recent, watch->status, clock_seconds(clock_now()));
		return;
	}
	json_decref(watch->status);
	watch->status = NULL;
	snprintf(watch->errmsg, sizeof(watch->errmsg), CONTROL_CLIENT_UNKNOWN_FORMAT);
}

static struct dashboard_body
draw_frame(const struct watch_state *watch, struct screen *screen, unsigned columns)
{
	*screen = (struct screen){ .columns = MIN(columns, SCREEN_MAX_COLUMNS),
				   .colour = watch->colour,
				   .utf8 = watch->utf8 };
	if (watch->status != NULL)
		return dashboard_draw(screen, watch->status);
	screen_printf(screen, STYLE_RED, "no status from %s; still trying", ESCAPED(watch->socket));
	screen_end_line(screen);
	screen_printf(screen, STYLE_PLAIN, "%s", watch->errmsg);
	screen_end_line(screen);
	return (struct dashboard_body){ 0, screen->line_count };
}

/*
 * If the frame is taller than the terminal, its body scrolls and the other lines stay in place. If
 * that would leave fewer than MIN_BODY_ROWS for the body, the whole frame scrolls.
 */
static void
show_on_terminal(struct watch_state *watch)
{
	unsigned columns, rows, row = 0;
	struct dashboard_body body;
	struct screen screen;
	size_t lines, top;

	terminal_size(&columns, &rows);
	body = draw_frame(watch, &screen, columns);
	lines = screen.line_count;
	if (lines > rows && lines - body.count + MIN_BODY_ROWS >= rows)
		body = (struct dashboard_body){ 0, lines };
	watch->page_lines = lines <= rows ? body.count : rows - 1 - (lines - body.count);
	watch->scroll_offset = MIN(watch->scroll_offset, body.count - watch->page_lines);
	top = body.first + watch->scroll_offset;

	for (size_t i = 0; i < body.first; i++)
		terminal_put_line(row++, screen.lines[i]);
	for (size_t i = top; i < top + watch->page_lines; i++)
		terminal_put_line(row++, screen.lines[i]);
	if (lines > rows) {
		screen_printf(&screen, STYLE_CYAN,
			      "-- %zu line%s above, %zu below; j and k scroll --",
			      watch->scroll_offset, plural(watch->scroll_offset),
			      body.count - watch->page_lines - watch->scroll_offset);
		screen_end_line(&screen);
		terminal_put_line(row++, screen.lines[lines]);
	}
	for (size_t i = body.first + body.count; i < lines; i++)
		terminal_put_line(row++, screen.lines[i]);
	while (row < rows)
		terminal_put_line(row++, "");
	screen_clear(&screen);
}

static void
show_plain_text(const struct watch_state *watch)
{
	struct screen screen;

	draw_frame(watch, &screen, PLAIN_COLUMNS);
	for (size_t i = 0; i < screen.line_count; i++)
		puts(screen.lines[i]);
	puts("--");
	screen_clear(&screen);
}

static void
show_json(const struct watch_state *watch)
{
	json_t *line = watch->status != NULL ? json_incref(watch->status)
					     : json_pack("{s:s}", "error", watch->errmsg);

	json_dumpf(line, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
	putchar('\n');
	json_decref(line);
}

static bool
show_frame(struct watch_state *watch)
{
	if (watch->json)
		show_json(watch);
	else if (watch->on_terminal)
		show_on_terminal(watch);
	else
		show_plain_text(watch);
	return fflush(stdout) == 0;
}

static int
ms_until(int64_t time)
{
	int64_t left = time - clock_now();

	return left > 0 ? (int)(left / MILLISECOND) : 0;
}

/*
 * Handles keys until `deadline`, and returns false to quit. Pending keys are read even if the
 * deadline has already passed.
 */
static bool
handle_keys(struct watch_state *watch, int64_t deadline)
{
	enum terminal_key key;

	while ((key = terminal_wait_for_key(ms_until(deadline))) != TERMINAL_KEY_NONE ||
	       ms_until(deadline) > 0) {
		size_t lines =
			key == TERMINAL_KEY_UP || key == TERMINAL_KEY_DOWN ? 1 : watch->page_lines;

		if (key == TERMINAL_KEY_UP || key == TERMINAL_KEY_PAGE_UP)
			watch->scroll_offset -= MIN(watch->scroll_offset, lines);
		else if (key == TERMINAL_KEY_DOWN || key == TERMINAL_KEY_PAGE_DOWN)
			watch->scroll_offset += lines;
		if (key == TERMINAL_KEY_QUIT || !show_frame(watch))
			return false;
	}
	return true;
}

int
command_watch(const struct cmdline *cmdline, const char *socket)
{
	struct watch_state watch = { .socket = socket, .json = cmdline->json };
	const char *no_colour = getenv("NO_COLOR");
	bool running = true;

	setlocale(LC_CTYPE, "");
	watch.utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	watch.on_terminal = !watch.json && terminal_open();
	watch.colour = watch.on_terminal && (no_colour == NULL || *no_colour == '\0');
	while (running) {
		int64_t next = clock_now() + INTERVAL;

		fetch_status(&watch);
		running = show_frame(&watch);
		if (running && watch.on_terminal)
			running = handle_keys(&watch, next);
		else if (running)
			poll(NULL, 0, ms_until(next));
	}
	if (watch.on_terminal)
		terminal_close();
	json_decref(watch.status);
	recent_stats_clear(&watch.recent);
	return EX_OK;
}
