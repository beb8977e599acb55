#include "proxy/doctor/sysctl.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int
sysctl_read_int(const char *format, ...)
{
	char path[PATH_MAX], text[32] = "", *end;
	va_list arguments;
	FILE *file;
	long value;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if ((file = fopen(path, "re")) == NULL)
		return SYSCTL_UNKNOWN;
	if (fgets(text, sizeof(text), file) == NULL)
		text[0] = '\0';
	fclose(file);
	value = strtol(text, &end, 10);
	return end != text && value >= 0 && value <= INT_MAX ? (int)value : SYSCTL_UNKNOWN;
}
