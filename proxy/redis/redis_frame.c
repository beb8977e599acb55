#include "proxy/redis/redis_frame.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define MAX_LINE ((size_t)16384)
#define MAX_DIGITS 9

/* A length of -1 means nil, and sets *nil to true and *length to 0. */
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

/* Scans one string, integer or array header. For an array, sets *children to its length. */
static enum redis_frame_result
scan_element(struct redis_frame *frame, const char *bytes, size_t size, size_t *children)
{
	const char *line = bytes + frame->size, *end;
	size_t rest = size - frame->size, length = 0, next;
	bool nil = false;

	if (rest == 0)
		return REDIS_FRAME_PARTIAL;
	if (*line == '\0' || strchr("+-:$*", *line) == NULL)
		return REDIS_FRAME_INVALID;
	if ((end = memchr(line, '\r', MIN(rest - 1, MAX_LINE))) == NULL)
		return rest > MAX_LINE ? REDIS_FRAME_INVALID : REDIS_FRAME_PARTIAL;
	if (end[1] != '\n' || memchr(line, '\0', (size_t)(end - line)) != NULL ||
	    ((*line == '$' || *line == '*') && !parse_length(line + 1, end, &length, &nil)))
		return REDIS_FRAME_INVALID;
	next = (size_t)(end + 2 - bytes) + (*line == '$' && !nil ? length + 2 : 0);
	if (next > REDIS_FRAME_MAX_SIZE || (*line == '*' && frame->depth == REDIS_FRAME_MAX_DEPTH))
		return REDIS_FRAME_INVALID;
	frame->min_size = next;
	if (next > size)
		return REDIS_FRAME_PARTIAL;
	*children = *line == '*' ? length : 0;
	frame->size = next;
	return memcmp(bytes + next - 2, "\r\n", 2) == 0 ? REDIS_FRAME_COMPLETE
							: REDIS_FRAME_INVALID;
}

enum redis_frame_result
redis_frame_scan(struct redis_frame *frame, const char *bytes, size_t size)
{
	do {
		size_t children = 0;
		enum redis_frame_result result = scan_element(frame, bytes, size, &children);

		if (result != REDIS_FRAME_COMPLETE)
			return result;
		if ((frame->elements += children) > REDIS_FRAME_MAX_ELEMENTS)
			return REDIS_FRAME_INVALID;
		if (children > 0)
			frame->remaining[frame->depth++] = children;
		else
			while (frame->depth > 0 && --frame->remaining[frame->depth - 1] == 0)
				frame->depth--;
	} while (frame->depth > 0);
	return REDIS_FRAME_COMPLETE;
}
