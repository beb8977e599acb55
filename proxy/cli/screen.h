/*
 * Builds lines of styled text in memory, and cuts each line off at a given width. Only one thread
 * at a time may use a struct screen.
 */
#ifndef PROXY_CLI_SCREEN_H
#define PROXY_CLI_SCREEN_H

#include <stdbool.h>
#include <stddef.h>

#define SCREEN_MAX_COLUMNS 200

/* The values are the SGR parameters of ECMA-48. */
enum screen_style {
	STYLE_PLAIN = 0,
	STYLE_BOLD = 1,
	STYLE_RED = 31,
	STYLE_GREEN = 32,
	STYLE_YELLOW = 33,
	STYLE_CYAN = 36,
};

/*
 * Set `columns`, `colour` and `utf8`, and zero the other fields. `lines` has the finished lines,
 * and `line` is the current one.
 */
struct screen {
	unsigned columns;
	bool colour;
	bool utf8; /* needs a UTF-8 LC_CTYPE; if false, the output is ASCII */

	char **lines;
	size_t line_count;

	char line[16 * SCREEN_MAX_COLUMNS];
	size_t line_size;
	unsigned column;
};

/* Appends to the current line. The caller must escape any names. */
void screen_printf(struct screen *screen, enum screen_style style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Pads the current line with spaces up to `column`. */
void screen_pad_to(struct screen *screen, unsigned column);

void screen_end_line(struct screen *screen);

/* Frees the finished lines. */
void screen_clear(struct screen *screen);

#endif
