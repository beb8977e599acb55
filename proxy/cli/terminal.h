/*
 * Takes over the terminal on standard output, and gives it back however the program ends or is
 * suspended. The main thread.
 */
#ifndef PROXY_CLI_TERMINAL_H
#define PROXY_CLI_TERMINAL_H

#include <stdbool.h>

enum terminal_key {
	TERMINAL_KEY_NONE, /* the time is up, or the screen needs drawing again */
	TERMINAL_KEY_QUIT,
	TERMINAL_KEY_UP,
	TERMINAL_KEY_DOWN,
	TERMINAL_KEY_PAGE_UP,
	TERMINAL_KEY_PAGE_DOWN,
};

/* Returns false, having done nothing, unless there is a terminal that can move its cursor. */
bool terminal_open(void);
void terminal_close(void);

void terminal_size(unsigned *columns, unsigned *rows);
enum terminal_key terminal_wait_for_key(int timeout_ms);

/* Replaces a row, from 0. It shows once standard output is flushed. */
void terminal_put_line(unsigned row, const char *line);

#endif
