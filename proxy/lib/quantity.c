#include "proxy/lib/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define MAX_UNIT_NAMES 6

/*
 * A unit and its spellings. names[0] is the one that is printed. In units[], the units of each kind
 * are ordered from the largest to the smallest, and end with a scale of 0.
 */
struct quantity_unit {
	uint64_t scale;
	const char *names[MAX_UNIT_NAMES];
};

static const struct quantity_unit *const units[] = {
	[QUANTITY_COUNT] = (const struct quantity_unit[]){ { 1, { "" } }, { 0 } },
	[QUANTITY_SIZE] =
		(const struct quantity_unit[]){
			{ UINT64_C(1) << 40, { "T", "TB", "TiB", "Ti" } },
			{ UINT64_C(1) << 30, { "G", "GB", "GiB", "Gi" } },
			{ UINT64_C(1) << 20, { "M", "MB", "MiB", "Mi" } },
			{ UINT64_C(1) << 10, { "K", "KB", "KiB", "Ki" } },
			{ 1, { "", "B", "bytes" } },
			{ 0 },
		},
	[QUANTITY_TIME] =
		(const struct quantity_unit[]){
			{ 86400 * QUANTITY_SECOND, { "d", "day", "days" } },
			{ 3600 * QUANTITY_SECOND, { "h", "hour", "hours" } },
			{ 60 * QUANTITY_SECOND, { "m", "min", "minute", "minutes" } },
			{ QUANTITY_SECOND, { "s", "", "sec", "secs", "second", "seconds" } },
			{ QUANTITY_MILLISECOND, { "ms", "msec" } },
			{ 0 },
		},
	[QUANTITY_SHARE] = (const struct quantity_unit[]){ { QUANTITY_PERCENT, { "%" } }, { 0 } },
};

static const struct quantity_unit *
find_unit(enum quantity_kind kind, const char *name)
{
	for (const struct quantity_unit *unit = units[kind]; unit->scale != 0; unit++)
		for (size_t i = 0; i < MAX_UNIT_NAMES && unit->names[i] != NULL; i++)
			if (strcasecmp(name, unit->names[i]) == 0)
				return unit;
	return NULL;
}

static uint64_t
saturating_multiply_add(uint64_t a, uint64_t b, uint64_t addend)
{
	return a > (UINT64_MAX - addend) / b ? UINT64_MAX : a * b + addend;
}

bool
quantity_parse(enum quantity_kind kind, const char *text, uint64_t *value)
{
	size_t digits = strspn(text, DIGITS), decimals = 0;
	const char *fraction = text + digits, *suffix;
	uint64_t whole = 0, part = 0;
	const struct quantity_unit *unit;

	if (*fraction == '.' && kind != QUANTITY_COUNT)
		decimals = strspn(++fraction, DIGITS);
	suffix = fraction + decimals;
	unit = find_unit(kind, suffix + strspn(suffix, " \t"));
	if (digits + decimals == 0 || unit == NULL)
		return false;

	for (size_t i = 0; i < digits; i++)
		whole = saturating_multiply_add(whole, 10, (uint64_t)(text[i] - '0'));
	while (decimals > 0)
		part = (part + (uint64_t)(fraction[--decimals] - '0') * unit->scale) / 10;
	*value = saturating_multiply_add(whole, unit->scale, part);
	return true;
}

const char *
quantity_format(enum quantity_kind kind, uint64_t value, char text[QUANTITY_TEXT_SIZE])
{
	const struct quantity_unit *unit;

	for (unit = units[kind]; unit->scale != 0; unit++) {
		/* Print zero as "0s" and not "0d", and as "0" and not "0T". */
		if (value == 0 && kind == QUANTITY_TIME && unit->scale > QUANTITY_SECOND)
			continue;
		if (value == 0 && kind == QUANTITY_SIZE && unit->scale > 1)
			continue;
		if (value % unit->scale == 0) {
			snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "%s", value / unit->scale,
				 unit->names[0]);
			return text;
		}
	}
	/* A time or a share may be in millionths of its smallest unit, so this is exact. */
	unit--;
	snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 ".%06" PRIu64 "%s", value / unit->scale,
		 value % unit->scale, unit->names[0]);
	return text;
}
