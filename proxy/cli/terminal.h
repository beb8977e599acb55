/*
 * Puts the terminal on standard output into full-screen mode, and restores it when the program
 * exits, is killed by a catchable signal, or is suspended. Only the main thread calls these
 * functions.
 */
#ifndef PROXY_CLI_TERMINAL_H
#define PROXY_CLI_TERMINAL_H

#include <stdbool.h>

enum terminal_key {
	TERMINAL_KEY_NONE, /* a timeout, a signal or an unknown key */
	TERMINAL_KEY_QUIT,
	TERMINAL_KEY_UP,
	TERMINAL_KEY_DOWN,
	TERMINAL_KEY_PAGE_UP,
	TERMINAL_KEY_PAGE_DOWN,
};

/*
 * Enters full-screen mode. Returns false, with nothing changed, unless standard output is a
 * terminal that can move its cursor.
 */
bool terminal_open(void);
void terminal_close(void);

void terminal_size(unsigned *columns, unsigned *rows);
enum terminal_key terminal_wait_for_key(int timeout_ms);

/* Replaces a row, counted from 0. The change shows when standard output is flushed. */
void terminal_put_line(unsigned row, const char *line);

#endif
