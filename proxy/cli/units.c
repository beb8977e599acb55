#include "proxy/cli/units.h"

#include <stdio.h>
#include <sys/param.h>

#define UNIT_COUNT 5

/* Writes `value` in the first unit in which it is below `limit`. */
static const char *
scale(double value, double base, double limit, const char *const units[UNIT_COUNT],
      char text[UNITS_TEXT_SIZE])
{
	size_t unit = 0;

	for (; value >= limit && unit + 1 < UNIT_COUNT; unit++)
		value /= base;
	snprintf(text, UNITS_TEXT_SIZE, "%.*f%s", unit > 0 && value < 9.95 ? 1 : 0, value,
		 units[unit]);
	return text;
}

void
units_format_rate(double rate, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { " B/s", " kB/s", " MB/s", " GB/s", " TB/s" };

	scale(rate, 1000, 999.5, units, text);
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

	return scale(value, base, 999.5, units, text);
}

const char *
units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE])
{
	static const char *const units[] = { "B", "K", "M", "G", "T" };

	return scale((double)bytes, 1024, 1023.5, units, text);
}

double
units_percent(uint64_t part, uint64_t whole)
{
	if (part >= whole)
		return 100;
	return MIN((unsigned)(1000 * (double)part / (double)whole), 999) / 10.0;
}
