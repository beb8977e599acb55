/*
 * The command status --watch, which asks the daemon for its status once a second and shows a frame
 * for each reply. It runs on the main thread.
 */
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sysexits.h>
#include <termios.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/dashboard.h"
#include "proxy/cli/recent_stats.h"
#include "proxy/cli/status_reply.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

#define INTERVAL SECOND
#define TIMEOUT_MS 2000    /* This is short because no key is read while waiting for the daemon. */
#define DEFAULT_COLUMNS 80 /* This size applies without a terminal, or if it reports none. */
#define DEFAULT_ROWS 24
#define MIN_BODY_ROWS 6

struct watch_state {
	const char *socket;
	bool json, on_terminal, colour, utf8;
	struct recent_stats recent;
	json_t *status; /* NULL if the last query failed; see errmsg */
	struct errmsg errmsg;
	size_t scroll_offset, page_lines;
};

/* These switch to the alternate screen with no cursor and no line wrapping, and back again. */
#define ENTER_FULL_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_FULL_SCREEN "\033[m\033[?7h\033[?25h\033[?1049l"

static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };

static struct termios saved_termios;
static volatile sig_atomic_t stdin_is_terminal, full_screen;

static void
write_codes(const char *codes)
{
	if (write(STDOUT_FILENO, codes, strlen(codes)) < 0)
		return; /* The terminal is gone. */
}

static void
enter_full_screen(void)
{
	struct termios raw_mode = saved_termios;

	raw_mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	raw_mode.c_cc[VMIN] = 1;
	raw_mode.c_cc[VTIME] = 0;
	if (stdin_is_terminal)
		tcsetattr(STDIN_FILENO, TCSANOW, &raw_mode);
	write_codes(ENTER_FULL_SCREEN);
}

static void
leave_full_screen(void)
{
	write_codes(LEAVE_FULL_SCREEN);
	if (stdin_is_terminal)
		tcsetattr(STDIN_FILENO, TCSANOW, &saved_termios);
}

/*
 * Restores the terminal, and lets the signal take its default action. If that was a stop, it enters
 * full-screen mode again afterwards. This cannot be left to the main loop, which may be blocked on
 * the daemon or on a user name.
 */
static void
handle_signal(int number)
{
	struct sigaction ours;
	int error = errno;

	if (full_screen)
		leave_full_screen();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	if (full_screen)
		enter_full_screen();
	errno = error;
}

/* This handler exists only to interrupt poll(), so that the frame is redrawn. */
static void
handle_resize(int number)
{
	(void)number;
}

/*
 * Enters full-screen mode, which any catchable signal that kills or suspends us will leave. Returns
 * false, with nothing changed, unless standard output is a terminal that can move its cursor.
 */
static bool
open_terminal(void)
{
	struct sigaction action = { .sa_handler = handle_signal,
				    .sa_flags = SA_NODEFER | SA_RESTART };
	const char *term = getenv("TERM");

	if (!isatty(STDOUT_FILENO) || term == NULL || *term == '\0' || strcmp(term, "dumb") == 0)
		return false;
	/* Buffer fully, so that a frame is written in one piece. */
	setvbuf(stdout, NULL, _IOFBF, 0);
	stdin_is_terminal = tcgetattr(STDIN_FILENO, &saved_termios) == 0;
	for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++) {
		struct sigaction inherited;

		if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	}
	action.sa_handler = handle_resize;
	sigaction(SIGWINCH, &action, NULL);
	full_screen = true;
	enter_full_screen();
	return true;
}

/* Replaces a row, counted from 0. The change shows when standard output is flushed. */
static void
put_line(unsigned row, const char *line)
{
	printf("\033[%u;1H\033[K%s", row + 1, line);
}

static void
fetch_status(struct watch_state *watch)
{
	json_decref(watch->status);
	watch->status = control_client_query(watch->socket, "status", TIMEOUT_MS, &watch->errmsg);
	if (watch->status == NULL)
		return;
	if (status_reply_code(watch->status) != STATUS_CODE_NO_ANSWER) {
		recent_stats_add(&watch->recent, watch->status, clock_seconds(clock_now()));
		return;
	}
	json_decref(watch->status);
	watch->status = NULL;
	errmsg_set(&watch->errmsg, CONTROL_CLIENT_UNKNOWN_FORMAT);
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
	screen_printf(screen, STYLE_PLAIN, "%s", watch->errmsg.text);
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
	struct winsize size = { 0 };
	unsigned rows, row = 0;
	struct dashboard_body body;
	struct screen screen;
	size_t lines, top;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	rows = size.ws_row > 0 ? size.ws_row : DEFAULT_ROWS;
	body = draw_frame(watch, &screen, size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS);
	lines = screen.line_count;
	if (lines > rows && lines - body.count + MIN_BODY_ROWS >= rows)
		body = (struct dashboard_body){ 0, lines };
	watch->page_lines = lines <= rows ? body.count : rows - 1 - (lines - body.count);
	watch->scroll_offset = MIN(watch->scroll_offset, body.count - watch->page_lines);
	top = body.first + watch->scroll_offset;

	for (size_t i = 0; i < body.first; i++)
		put_line(row++, screen.lines[i]);
	for (size_t i = top; i < top + watch->page_lines; i++)
		put_line(row++, screen.lines[i]);
	if (lines > rows) {
		screen_printf(&screen, STYLE_CYAN,
			      "-- %zu line%s above, %zu below; j and k scroll --",
			      watch->scroll_offset, plural(watch->scroll_offset),
			      body.count - watch->page_lines - watch->scroll_offset);
		screen_end_line(&screen);
		put_line(row++, screen.lines[lines]);
	}
	for (size_t i = body.first + body.count; i < lines; i++)
		put_line(row++, screen.lines[i]);
	while (row < rows)
		put_line(row++, "");
	screen_clear(&screen);
}

static void
show_plain_text(const struct watch_state *watch)
{
	struct screen screen;

	draw_frame(watch, &screen, DEFAULT_COLUMNS);
	for (size_t i = 0; i < screen.line_count; i++)
		puts(screen.lines[i]);
	puts("--");
	screen_clear(&screen);
}

static void
show_json(const struct watch_state *watch)
{
	json_t *line = watch->status != NULL ? json_incref(watch->status)
					     : json_pack("{s:s}", "error", watch->errmsg.text);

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
	struct pollfd input = { .fd = stdin_is_terminal ? STDIN_FILENO : -1, .events = POLLIN };

	for (;;) {
		char key = '\0'; /* stays so after a timeout or a signal */

		if (poll(&input, 1, ms_until(deadline)) > 0 &&
		    (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
			return false;
		/* The escape sequences of the arrow and page keys contain A, B, 5 or 6. */
		if (key == 'k' || key == 'A')
			watch->scroll_offset -= MIN(watch->scroll_offset, 1);
		else if (key == 'j' || key == 'B')
			watch->scroll_offset++;
		else if (key == 'b' || key == '5')
			watch->scroll_offset -= MIN(watch->scroll_offset, watch->page_lines);
		else if (key == ' ' || key == '6')
			watch->scroll_offset += watch->page_lines;
		else if (ms_until(deadline) == 0)
			return true;
		if (!show_frame(watch))
			return false;
	}
}

int
command_watch(const struct cmdline *cmdline)
{
	struct watch_state watch = { .socket = cmdline->config->control, .json = cmdline->json };
	const char *no_colour = getenv("NO_COLOR");
	bool running = true;

	setlocale(LC_CTYPE, "");
	watch.utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	watch.on_terminal = !watch.json && open_terminal();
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
		leave_full_screen();
	full_screen = false;
	json_decref(watch.status);
	recent_stats_clear(&watch.recent);
	return EX_OK;
}
