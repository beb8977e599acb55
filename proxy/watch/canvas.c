#include "proxy/watch/canvas.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "proxy/base/memory.h"

#define PLAIN "\033[m"

/* There is always room left to put the ink back. */
static bool
append(struct canvas *canvas, const char *bytes, size_t size, unsigned width)
{
	if (canvas->column + width > canvas->columns ||
	    canvas->size + size + sizeof(PLAIN) > sizeof(canvas->open))
		return false;
	memcpy(canvas->open + canvas->size, bytes, size);
	canvas->size += size;
	canvas->column += width;
	return true;
}

/* Returns how many bytes it took, or 0 if the line is full. */
static size_t
append_character(struct canvas *canvas, const char *text)
{
	char code[sizeof("\\xff")];
	wchar_t character = (unsigned char)*text;
	size_t size = 1;
	int width = character >= ' ' && character <= '~' ? 1 : -1;

	if (width < 0 && canvas->utf8) {
		size = mbrtowc(&character, text, strlen(text), &(mbstate_t){ 0 });
		width = size <= MB_CUR_MAX ? wcwidth(character) : -1;
	}
	if (width >= 0)
		return append(canvas, text, size, (unsigned)width) ? size : 0;
	snprintf(code, sizeof(code), "\\x%02x", (unsigned char)*text);
	return append(canvas, code, strlen(code), (unsigned)strlen(code)) ? 1 : 0;
}

void
canvas_put(struct canvas *canvas, enum ink ink, const char *format, ...)
{
	char text[4 * CANVAS_MAX_COLUMNS + 1], code[16];
	bool inked = canvas->colour && ink != INK_PLAIN;
	va_list arguments;
	size_t taken = 1;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	snprintf(code, sizeof(code), "\033[%dm", (int)ink);
	inked = inked && append(canvas, code, strlen(code), 0);
	for (const char *at = text; *at != '\0' && taken > 0; at += taken)
		taken = append_character(canvas, at);
	if (taken == 0)
		canvas->column = canvas->columns;
	if (inked) {
		memcpy(canvas->open + canvas->size, PLAIN, sizeof(PLAIN));
		canvas->size += strlen(PLAIN);
	}
}

void
canvas_tab(struct canvas *canvas, unsigned column)
{
	while (canvas->column < column && append(canvas, " ", 1, 1))
		continue;
}

void
canvas_end_line(struct canvas *canvas)
{
	while (canvas->size > 0 && canvas->open[canvas->size - 1] == ' ')
		canvas->size--;
	canvas->lines = must(reallocarray(canvas->lines, canvas->count + 1, sizeof(char *)));
	canvas->lines[canvas->count++] = must(strndup(canvas->open, canvas->size));
	canvas->size = canvas->column = 0;
}

void
canvas_clear(struct canvas *canvas)
{
	while (canvas->count > 0)
		free(canvas->lines[--canvas->count]);
	free(canvas->lines);
	canvas->lines = NULL;
}
