#include "proxy/watch/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"

static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };

static struct termios original;
static volatile sig_atomic_t has_keys, taken;

static void
say(const char *codes)
{
	if (write(STDOUT_FILENO, codes, strlen(codes)) < 0)
		return; /* the terminal is gone */
}

static void
enter(void)
{
	struct termios keys = original;

	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	say(ENTER);
}

static void
leave(void)
{
	say(LEAVE);
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

/* All is done here, as the program may be waiting for the daemon or for a user's name. */
static void
on_signal(int number)
{
	struct sigaction ours;
	int error = errno;

	if (taken)
		leave();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	if (taken)
		enter();
	errno = error;
}

/* It only has to end the wait. */
static void
on_resize(int number)
{
	(void)number;
}

bool
terminal_open(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART };
	const char *kind = getenv("TERM");

	if (!isatty(STDOUT_FILENO) || kind == NULL || *kind == '\0' || strcmp(kind, "dumb") == 0)
		return false;
	/* So that a frame goes out in one piece. */
	setvbuf(stdout, NULL, _IOFBF, 0);
	has_keys = tcgetattr(STDIN_FILENO, &original) == 0;
	for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++) {
		struct sigaction inherited;

		if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	}
	action.sa_handler = on_resize;
	sigaction(SIGWINCH, &action, NULL);
	taken = true;
	enter();
	return true;
}

void
terminal_close(void)
{
	leave();
	taken = false;
}

void
terminal_size(unsigned *columns, unsigned *rows)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col > 0 ? size.ws_col : 80;
	*rows = size.ws_row > 0 ? size.ws_row : 24;
}

/* Of the sequences of the arrows and the page keys, one byte is enough to tell them apart. */
static enum key
key_of(char byte)
{
	switch (byte) {
	case 'q':
		return KEY_QUIT;
	case 'k':
	case 'A':
		return KEY_UP;
	case 'j':
	case 'B':
		return KEY_DOWN;
	case 'b':
	case '5':
		return KEY_PAGE_UP;
	case ' ':
	case '6':
		return KEY_PAGE_DOWN;
	default:
		return KEY_NONE;
	}
}

enum key
terminal_wait(int timeout_ms)
{
	struct pollfd input = { .fd = has_keys ? STDIN_FILENO : -1, .events = POLLIN };
	char byte;

	if (poll(&input, 1, timeout_ms) <= 0)
		return KEY_NONE;
	return read(STDIN_FILENO, &byte, 1) == 1 ? key_of(byte) : KEY_QUIT;
}

void
terminal_put_line(unsigned row, const char *line)
{
	printf("\033[%u;1H\033[K%s", row + 1, line);
}
