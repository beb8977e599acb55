#include "proxy/cli/size.h"

#include <stdio.h>
#include <sys/param.h>

const char *
units_format_size(uint64_t bytes, char text[SIZE_TEXT_SIZE])
{
	static const char units[] = "BKMGT";
	double size = (double)bytes;
	size_t unit = 0;

	for (; size >= 1023.5 && units[unit + 1] != '\0'; unit++)
		size /= 1024;
	snprintf(text, SIZE_TEXT_SIZE, "%.*f%c", unit > 0 && size < 9.95 ? 1 : 0, size,
		 units[unit]);
	return text;
}

double
units_percent(uint64_t part, uint64_t whole)
{
	if (part >= whole)
		return 100;
	return MIN((unsigned)(1000 * (double)part / (double)whole), 999) / 10.0;
}
