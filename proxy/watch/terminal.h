/*
 * Takes over the terminal on standard output, and gives it back however the program ends or is
 * suspended. The main thread.
 */
#ifndef PROXY_WATCH_TERMINAL_H
#define PROXY_WATCH_TERMINAL_H

#include <stdbool.h>

enum key {
	KEY_NONE, /* the time is up, or the screen needs drawing again */
	KEY_QUIT,
	KEY_UP,
	KEY_DOWN,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
};

/* Returns false, having done nothing, unless there is a terminal that can move its cursor. */
bool terminal_open(void);
void terminal_close(void);

void terminal_size(unsigned *columns, unsigned *rows);
enum key terminal_wait(int timeout_ms);

/* Replaces a row, from 0. It shows once standard output is flushed. */
void terminal_put_line(unsigned row, const char *line);

#endif
