#include "proxy/cli/units.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/param.h>

void
units_format_rate(double rate, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { "B/s", "kB/s", "MB/s", "GB/s", "TB/s" };
	size_t unit = 0;

	for (; rate >= 999.5 && unit + 1 < sizeof(units) / sizeof(units[0]); unit++)
		rate /= 1000;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f %s", unit > 0 && rate < 9.95 ? 1 : 0, rate,
		 units[unit]);
}

void
units_format_age(double seconds, char text[UNITS_TEXT_SIZE])
{
	static const struct {
		unsigned seconds;
		char letter;
	} units[] = { { 86400, 'd' }, { 3600, 'h' }, { 60, 'm' }, { 1, 's' } };
	unsigned age = seconds <= 0 ? 0 : seconds < UINT32_MAX ? (unsigned)seconds : UINT32_MAX;
	size_t unit = 0;

	while (age < units[unit].seconds && units[unit].seconds > 1)
		unit++;
	snprintf(text, UNITS_TEXT_SIZE, "%u%c", age / units[unit].seconds, units[unit].letter);
}

const char *
units_format_scaled(double value, double base, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { "", "K", "M", "G", "T" };
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < sizeof(units) / sizeof(units[0]); unit++)
		value /= base;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f%s", unit > 0 && value < 9.95 ? 1 : 0, value,
		 units[unit]);
	return text;
}

const char *
units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE])
{
	static const char units[] = "BKMGT";
	double size = (double)bytes;
	size_t unit = 0;

	for (; size >= 1023.5 && units[unit + 1] != '\0'; unit++)
		size /= 1024;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f%c", unit > 0 && size < 9.95 ? 1 : 0, size,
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
