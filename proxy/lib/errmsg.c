#include "proxy/lib/errmsg.h"

#include <stdarg.h>
#include <stdio.h>

/* Removes the last character of `text` unless it is ASCII, as it may be incomplete. */
static void
drop_multibyte_end(char *text, size_t length)
{
	while (length > 0 && ((unsigned char)text[length - 1] & 0xc0) == 0x80)
		length--;
	if (length > 0 && (unsigned char)text[length - 1] >= 0xc0)
		text[length - 1] = '\0';
}

const char *
errmsg_set(struct errmsg *errmsg, const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(errmsg->text, sizeof(errmsg->text), format, args);
	va_end(args);
	if (length >= (int)sizeof(errmsg->text))
		drop_multibyte_end(errmsg->text, sizeof(errmsg->text) - 1);
	return errmsg->text;
}
