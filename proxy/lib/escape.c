#include "proxy/lib/escape.h"

#include <assert.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define ELLIPSIS "..."

static bool
is_visible(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} hidden[] = {
		{ 0x0000, 0x001f },       /* C0 controls */
		{ 0x007f, 0x00a0 },       /* DEL, C1 controls, no-break space */
		{ 0x200b, 0x200b },       /* zero-width space */
		{ 0x200e, 0x200f },       /* direction marks */
		{ 0x2028, 0x202e },       /* line separators, direction overrides */
		{ 0x2060, 0x2069 },       /* invisible operators, direction isolates */
		{ 0xd800, 0xdfff },       /* surrogates */
		{ 0xfeff, 0xfeff },       /* byte order mark */
		{ 0x110000, UINT32_MAX }, /* beyond Unicode */
	};

	for (size_t i = 0; i < sizeof(hidden) / sizeof(hidden[0]); i++)
		if (code >= hidden[i].first && code <= hidden[i].last)
			return false;
	return true;
}

/* Returns the size of the printable UTF-8 character (RFC 3629 section 3) at `bytes`, or 0. */
static size_t
printable_char_size(const uint8_t *bytes, size_t length)
{
	static const uint32_t min_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint32_t code = bytes[0];
	size_t size = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;

	if (code < 0x80)
		return is_visible(code) ? 1 : 0;
	if (code < 0xc0 || code >= 0xf8 || size > length)
		return 0;
	code &= 0x7fU >> size;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	return code >= min_code[size] && is_visible(code) ? size : 0;
}

const char *
escape_bytes(char *out, size_t size, const void *bytes, size_t length)
{
	const uint8_t *in = bytes;
	size_t used = 0;

	assert(size >= sizeof(ELLIPSIS));
	while (length > 0) {
		size_t consumed = printable_char_size(in, length);
		char piece[sizeof("\\xff")] = "";

		if (*in == '\\') {
			memset(piece, '\\', 2);
		} else if (consumed > 0) {
			memcpy(piece, in, consumed);
		} else {
			snprintf(piece, sizeof(piece), "\\x%02x", *in);
			consumed = 1;
		}
		if (used + strlen(piece) + sizeof(ELLIPSIS) > size) {
			memcpy(out + used, ELLIPSIS, sizeof(ELLIPSIS));
			return out;
		}
		used = (size_t)(stpcpy(out + used, piece) - out);
		in += consumed;
		length -= consumed;
	}
	out[used] = '\0';
	return out;
}

const char *
escape_string(char *out, size_t size, const char *string)
{
	return escape_bytes(out, size, string, strlen(string));
}

bool
escape_undo(char *out, size_t size, const char *escaped)
{
	for (size_t used = 0; used < size; used++) {
		const unsigned char *in = (const unsigned char *)escaped;

		out[used] = *escaped;
		if (in[0] == '\0')
			return true;
		if (in[0] != '\\' || in[1] == '\\') {
			escaped += in[0] == '\\' ? 2 : 1;
			continue;
		}
		if (in[1] != 'x' || !isxdigit(in[2]) || !isxdigit(in[3]))
			return false;
		out[used] = (char)strtoul((char[]){ escaped[2], escaped[3], '\0' }, NULL, 16);
		if (out[used] == '\0')
			return false;
		escaped += 4;
	}
	return false;
}

bool
escape_is_printable(const char *string)
{
	for (size_t length = strlen(string), consumed; length > 0;
	     string += consumed, length -= consumed)
		if ((consumed = printable_char_size((const uint8_t *)string, length)) == 0)
			return false;
	return true;
}
