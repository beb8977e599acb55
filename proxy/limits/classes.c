#include "proxy/limits/classes.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"

_Static_assert(CONFIG_MAX_LIMITS <= UINT8_MAX + 1, "a match holds a limit in a byte");

#define GROUP (UINT64_C(1) << 32)

struct classes {
	unsigned limit_count;
	unsigned rest; /* the node's limit, or else limit_count */
	size_t count;
	uint64_t members[]; /* in order: a uid, or GROUP and a gid, above a limit's byte */
};

static int
compare(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void
enrol(struct classes *classes, const struct config_ids *list, uint64_t kind, unsigned limit)
{
	for (size_t i = 0; i < list->count; i++)
		classes->members[classes->count++] = (kind | list->ids[i]) << 8 | limit;
}

struct classes *
classes_new(const struct config *config)
{
	struct classes *classes;
	size_t count = 0;

	for (size_t i = 0; i < config->limit_count; i++)
		count += config->limits[i].uids.count + config->limits[i].gids.count;
	classes = must(calloc(1, sizeof(*classes) + count * sizeof(uint64_t)));
	classes->rest = classes->limit_count = (unsigned)config->limit_count;
	for (unsigned i = 0; i < classes->limit_count; i++) {
		enrol(classes, &config->limits[i].uids, 0, i);
		enrol(classes, &config->limits[i].gids, GROUP, i);
		if (config_limit_is_for_all(&config->limits[i]))
			classes->rest = i;
	}
	qsort(classes->members, count, sizeof(uint64_t), compare);
	return classes;
}

void
classes_free(struct classes *classes)
{
	free(classes);
}

static void
add_limits_of(const struct classes *classes, uint64_t id, struct match *match)
{
	size_t low = 0, high = classes->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (classes->members[middle] >> 8 < id)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < classes->count && classes->members[low] >> 8 == id; low++) {
		uint8_t limit = (uint8_t)classes->members[low];

		if (memchr(match->limits, limit, match->count) == NULL)
			match->limits[match->count++] = limit;
	}
}

void
classes_match(const struct classes *classes, const struct credential *caller, struct match *match)
{
	match->count = 0;
	if (!caller->anonymous) {
		add_limits_of(classes, caller->uid, match);
		add_limits_of(classes, GROUP | caller->gid, match);
		for (uint32_t i = 0; i < caller->group_count; i++)
			add_limits_of(classes, GROUP | caller->groups[i], match);
	}
	match->personal = match->count;
	match->class = match->count > 0 ? match->limits[0] : classes->rest;
	if (classes->rest < classes->limit_count)
		match->limits[match->count++] = (uint8_t)classes->rest;
}

bool
match_equal(const struct match *a, const struct match *b)
{
	return a->count == b->count && memcmp(a->limits, b->limits, a->count) == 0;
}
