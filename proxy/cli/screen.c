#include "proxy/cli/screen.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "proxy/lib/memory.h"

#define RESET_STYLE "\033[m"

/*
 * Appends bytes that take `width` columns, or returns false if they do not fit. It always leaves
 * room for RESET_STYLE.
 */
static bool
append(struct screen *screen, const char *bytes, size_t size, unsigned width)
{
	if (screen->column + width > screen->columns ||
	    screen->line_size + size + sizeof(RESET_STYLE) > sizeof(screen->line))
		return false;
	memcpy(screen->line + screen->line_size, bytes, size);
	screen->line_size += size;
	screen->column += width;
	return true;
}

/*
 * Appends the first character of `text`, as \xNN if it cannot be shown. Returns the number of bytes
 * consumed, or 0 if the line is full.
 */
static size_t
append_character(struct screen *screen, const char *text)
{
	char code[sizeof("\\xff")];
	wchar_t character = (unsigned char)*text;
	size_t size = 1;
	int width = character >= ' ' && character <= '~' ? 1 : -1;

	if (width < 0 && screen->utf8) {
		size = mbrtowc(&character, text, strlen(text), &(mbstate_t){ 0 });
		width = size <= MB_CUR_MAX ? wcwidth(character) : -1;
	}
	if (width >= 0)
		return append(screen, text, size, (unsigned)width) ? size : 0;
	snprintf(code, sizeof(code), "\\x%02x", (unsigned char)*text);
	return append(screen, code, strlen(code), (unsigned)strlen(code)) ? 1 : 0;
}

void
screen_printf(struct screen *screen, enum screen_style style, const char *format, ...)
{
	char text[4 * SCREEN_MAX_COLUMNS + 1], code[16];
	bool styled = screen->colour && style != STYLE_PLAIN;
	va_list arguments;
	size_t consumed = 1;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	snprintf(code, sizeof(code), "\033[%dm", (int)style);
	styled = styled && append(screen, code, strlen(code), 0);
	for (const char *next = text; *next != '\0' && consumed > 0; next += consumed)
		consumed = append_character(screen, next);
	if (consumed == 0)
		screen->column = screen->columns;
	if (styled) {
		memcpy(screen->line + screen->line_size, RESET_STYLE, sizeof(RESET_STYLE));
		screen->line_size += strlen(RESET_STYLE);
	}
}

void
screen_pad_to(struct screen *screen, unsigned column)
{
	while (screen->column < column && append(screen, " ", 1, 1))
		continue;
}

void
screen_end_line(struct screen *screen)
{
	while (screen->line_size > 0 && screen->line[screen->line_size - 1] == ' ')
		screen->line_size--;
	screen->lines = must(reallocarray(screen->lines, screen->line_count + 1, sizeof(char *)));
	screen->lines[screen->line_count++] = must(strndup(screen->line, screen->line_size));
	screen->line_size = screen->column = 0;
}

void
screen_clear(struct screen *screen)
{
	while (screen->line_count > 0)
		free(screen->lines[--screen->line_count]);
	free(screen->lines);
	screen->lines = NULL;
}
