#include "proxy/cli/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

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

bool
terminal_open(void)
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

void
terminal_close(void)
{
	leave_full_screen();
	full_screen = false;
}

void
terminal_size(unsigned *columns, unsigned *rows)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col > 0 ? size.ws_col : 80;
	*rows = size.ws_row > 0 ? size.ws_row : 24;
}

/*
 * Decodes single bytes. The escape sequences of the arrow and page keys each contain one byte that
 * identifies them: A, B, 5 or 6.
 */
static enum terminal_key
decode_key(char byte)
{
	switch (byte) {
	case 'q':
		return TERMINAL_KEY_QUIT;
	case 'k':
	case 'A':
		return TERMINAL_KEY_UP;
	case 'j':
	case 'B':
		return TERMINAL_KEY_DOWN;
	case 'b':
	case '5':
		return TERMINAL_KEY_PAGE_UP;
	case ' ':
	case '6':
		return TERMINAL_KEY_PAGE_DOWN;
	default:
		return TERMINAL_KEY_NONE;
	}
}

enum terminal_key
terminal_wait_for_key(int timeout_ms)
{
	struct pollfd input = { .fd = stdin_is_terminal ? STDIN_FILENO : -1, .events = POLLIN };
	char byte;

	if (poll(&input, 1, timeout_ms) <= 0)
		return TERMINAL_KEY_NONE;
	return read(STDIN_FILENO, &byte, 1) == 1 ? decode_key(byte) : TERMINAL_KEY_QUIT;
}

void
terminal_put_line(unsigned row, const char *line)
{
	printf("\033[%u;1H\033[K%s", row + 1, line);
}
