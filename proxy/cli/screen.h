/* Lines of text that never pass a given width, whatever is put in them. Any one thread. */
#ifndef PROXY_CLI_SCREEN_H
#define PROXY_CLI_SCREEN_H

#include <stdbool.h>
#include <stddef.h>

#define SCREEN_MAX_COLUMNS 200

/* ECMA-48's numbers. */
enum screen_style {
	STYLE_PLAIN = 0,
	STYLE_BOLD = 1,
	STYLE_RED = 31,
	STYLE_GREEN = 32,
	STYLE_YELLOW = 33,
	STYLE_CYAN = 36,
};

/* Set the first three, and leave the rest zero. */
struct screen {
	unsigned columns;
	bool colour;
	bool utf8; /* LC_CTYPE must agree; without it, all is ASCII */

	char **lines;
	size_t line_count;

	char line[16 * SCREEN_MAX_COLUMNS];
	size_t line_size;
	unsigned column;
};

/* Adds to the open line. Names must be escaped. */
void screen_printf(struct screen *screen, enum screen_style style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Pads the open line up to a column. */
void screen_pad_to(struct screen *screen, unsigned column);

void screen_end_line(struct screen *screen);
void screen_clear(struct screen *screen);

#endif
