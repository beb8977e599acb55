/* status --watch: asks the daemon once a second, and shows a frame for each answer. */
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sysexits.h>

#include "proxy/base/clock.h"
#include "proxy/base/plural.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/control.h"
#include "proxy/cli/verdict.h"
#include "proxy/config/escape.h"
#include "proxy/watch/dashboard.h"
#include "proxy/watch/recent.h"
#include "proxy/watch/terminal.h"

#define INTERVAL SECOND
#define TIMEOUT_MS 2000 /* no key is read for this long */
#define PLAIN_COLUMNS 80
#define LEAST_BODY_ROWS 6

struct watch {
	const char *socket;
	bool json, on_terminal, colour, utf8;
	struct recent recent;
	json_t *status; /* NULL if the daemon has not answered, and then there is a cause */
	char cause[CONTROL_CAUSE_SIZE];
	size_t scrolled, page; /* in lines */
};

static void
ask(struct watch *watch)
{
	json_decref(watch->status);
	watch->status = control_ask(watch->socket, "status", TIMEOUT_MS, watch->cause);
	if (watch->status == NULL)
		return;
	if (verdict_of_status(watch->status) != VERDICT_NO_ANSWER) {
		recent_add(&watch->recent, watch->status, clock_seconds(clock_now()));
		return;
	}
	json_decref(watch->status);
	watch->status = NULL;
	snprintf(watch->cause, sizeof(watch->cause), CONTROL_UNKNOWN_FORMAT);
}

static struct dashboard_body
draw(const struct watch *watch, struct canvas *canvas, unsigned columns)
{
	*canvas = (struct canvas){ .columns = MIN(columns, CANVAS_MAX_COLUMNS),
				   .colour = watch->colour,
				   .utf8 = watch->utf8 };
	if (watch->status != NULL)
		return dashboard_draw(canvas, watch->status);
	canvas_put(canvas, INK_RED, "no status from %s; still trying", ESCAPED(watch->socket));
	canvas_end_line(canvas);
	canvas_put(canvas, INK_PLAIN, "%s", watch->cause);
	canvas_end_line(canvas);
	return (struct dashboard_body){ 0, canvas->count };
}

/* The body scrolls between the lines that stay, or if they leave it too few rows, all does. */
static void
show_on_terminal(struct watch *watch)
{
	unsigned columns, rows, row = 0;
	struct dashboard_body body;
	struct canvas canvas;
	size_t lines, top;

	terminal_size(&columns, &rows);
	body = draw(watch, &canvas, columns);
	lines = canvas.count;
	if (lines > rows && lines - body.count + LEAST_BODY_ROWS >= rows)
		body = (struct dashboard_body){ 0, lines };
	watch->page = lines <= rows ? body.count : rows - 1 - (lines - body.count);
	watch->scrolled = MIN(watch->scrolled, body.count - watch->page);
	top = body.first + watch->scrolled;

	for (size_t i = 0; i < body.first; i++)
		terminal_put_line(row++, canvas.lines[i]);
	for (size_t i = top; i < top + watch->page; i++)
		terminal_put_line(row++, canvas.lines[i]);
	if (lines > rows) {
		canvas_put(&canvas, INK_CYAN, "-- %zu line%s above, %zu below; j and k scroll --",
			   watch->scrolled, plural(watch->scrolled),
			   body.count - watch->page - watch->scrolled);
		canvas_end_line(&canvas);
		terminal_put_line(row++, canvas.lines[lines]);
	}
	for (size_t i = body.first + body.count; i < lines; i++)
		terminal_put_line(row++, canvas.lines[i]);
	while (row < rows)
		terminal_put_line(row++, "");
	canvas_clear(&canvas);
}

static void
show_plainly(const struct watch *watch)
{
	struct canvas canvas;

	draw(watch, &canvas, PLAIN_COLUMNS);
	for (size_t i = 0; i < canvas.count; i++)
		puts(canvas.lines[i]);
	puts("--");
	canvas_clear(&canvas);
}

static void
show_json(const struct watch *watch)
{
	json_t *line = watch->status != NULL ? json_incref(watch->status)
					     : json_pack("{s:s}", "error", watch->cause);

	json_dumpf(line, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
	putchar('\n');
	json_decref(line);
}

static bool
show(struct watch *watch)
{
	if (watch->json)
		show_json(watch);
	else if (watch->on_terminal)
		show_on_terminal(watch);
	else
		show_plainly(watch);
	return fflush(stdout) == 0;
}

static int
ms_until(int64_t time)
{
	int64_t left = time - clock_now();

	return left > 0 ? (int)(left / MILLISECOND) : 0;
}

/* Returns false to quit. Keys that are waiting are read even if the time is up already. */
static bool
obey_keys(struct watch *watch, int64_t until)
{
	enum key key;

	while ((key = terminal_wait(ms_until(until))) != KEY_NONE || ms_until(until) > 0) {
		size_t lines = key == KEY_UP || key == KEY_DOWN ? 1 : watch->page;

		if (key == KEY_UP || key == KEY_PAGE_UP)
			watch->scrolled -= MIN(watch->scrolled, lines);
		else if (key == KEY_DOWN || key == KEY_PAGE_DOWN)
			watch->scrolled += lines;
		if (key == KEY_QUIT || !show(watch))
			return false;
	}
	return true;
}

int
command_watch(const struct options *options, const char *socket)
{
	struct watch watch = { .socket = socket, .json = options->json };
	const char *no_colour = getenv("NO_COLOR");
	bool going = true;

	setlocale(LC_CTYPE, "");
	watch.utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	watch.on_terminal = !watch.json && terminal_open();
	watch.colour = watch.on_terminal && (no_colour == NULL || *no_colour == '\0');
	while (going) {
		int64_t next = clock_now() + INTERVAL;

		ask(&watch);
		going = show(&watch);
		if (going && watch.on_terminal)
			going = obey_keys(&watch, next);
		else if (going)
			poll(NULL, 0, ms_until(next));
	}
	if (watch.on_terminal)
		terminal_close();
	json_decref(watch.status);
	recent_clear(&watch.recent);
	return EX_OK;
}
