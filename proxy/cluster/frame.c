#include "proxy/cluster/frame.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define MAX_LINE ((size_t)16384)
#define MAX_DIGITS 9

/* Nil, which is -1, comes out as *nil and 0. */
static bool
parse_length(const char *text, const char *end, size_t *length, bool *nil)
{
	*length = 0;
	*nil = end - text == 2 && memcmp(text, "-1", 2) == 0;
	if (*nil)
		return true;
	if (text == end || end - text > MAX_DIGITS)
		return false;
	for (; text < end; text++) {
		if (*text < '0' || *text > '9')
			return false;
		*length = *length * 10 + (size_t)(*text - '0');
	}
	return true;
}

/* Steps over a string, a number or the head of an array. */
static enum frame_result
scan_element(struct frame *frame, const char *bytes, size_t size, size_t *children)
{
	const char *line = bytes + frame->size, *end;
	size_t rest = size - frame->size, length = 0, next;
	bool nil = false;

	if (rest == 0)
		return FRAME_PARTIAL;
	if (*line == '\0' || strchr("+-:$*", *line) == NULL)
		return FRAME_BAD;
	if ((end = memchr(line, '\r', MIN(rest - 1, MAX_LINE))) == NULL)
		return rest > MAX_LINE ? FRAME_BAD : FRAME_PARTIAL;
	if (end[1] != '\n' || memchr(line, '\0', (size_t)(end - line)) != NULL ||
	    ((*line == '$' || *line == '*') && !parse_length(line + 1, end, &length, &nil)))
		return FRAME_BAD;
	next = (size_t)(end + 2 - bytes) + (*line == '$' && !nil ? length + 2 : 0);
	if (next > FRAME_MAX_SIZE || (*line == '*' && frame->depth == FRAME_MAX_DEPTH))
		return FRAME_BAD;
	frame->wanted = next;
	if (next > size)
		return FRAME_PARTIAL;
	*children = *line == '*' ? length : 0;
	frame->size = next;
	return memcmp(bytes + next - 2, "\r\n", 2) == 0 ? FRAME_WHOLE : FRAME_BAD;
}

enum frame_result
frame_scan(struct frame *frame, const char *bytes, size_t size)
{
	do {
		size_t children = 0;
		enum frame_result result = scan_element(frame, bytes, size, &children);

		if (result != FRAME_WHOLE)
			return result;
		if ((frame->elements += children) > FRAME_MAX_ELEMENTS)
			return FRAME_BAD;
		if (children > 0)
			frame->left[frame->depth++] = children;
		else
			while (frame->depth > 0 && --frame->left[frame->depth - 1] == 0)
				frame->depth--;
	} while (frame->depth > 0);
	return FRAME_WHOLE;
}
