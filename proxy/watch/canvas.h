/* Lines of text that never pass a given width, whatever is put in them. Any one thread. */
#ifndef PROXY_WATCH_CANVAS_H
#define PROXY_WATCH_CANVAS_H

#include <stdbool.h>
#include <stddef.h>

#define CANVAS_MAX_COLUMNS 200

/* ECMA-48's numbers. */
enum ink {
	INK_PLAIN = 0,
	INK_BOLD = 1,
	INK_RED = 31,
	INK_GREEN = 32,
	INK_YELLOW = 33,
	INK_CYAN = 36,
};

/* Set the first three, and leave the rest zero. */
struct canvas {
	unsigned columns;
	bool colour;
	bool utf8; /* LC_CTYPE must agree; without it, all is ASCII */

	char **lines;
	size_t count;

	char open[16 * CANVAS_MAX_COLUMNS];
	size_t size;
	unsigned column;
};

/* Adds to the open line. Names must be escaped. */
void canvas_put(struct canvas *canvas, enum ink ink, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Pads the open line up to a column. */
void canvas_tab(struct canvas *canvas, unsigned column);

void canvas_end_line(struct canvas *canvas);
void canvas_clear(struct canvas *canvas);

#endif
