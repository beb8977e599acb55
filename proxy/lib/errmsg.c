#include "proxy/lib/errmsg.h"

#include <stdarg.h>
#include <stdio.h>

const char *
errmsg_set(struct errmsg *errmsg, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(errmsg->text, sizeof(errmsg->text), format, args);
	va_end(args);
	return errmsg->text;
}
