#include "proxy/limits/classifier.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

_Static_assert(CONFIG_MAX_LIMITS <= UINT8_MAX + 1, "a match holds a limit in a byte");

#define GID_FLAG (UINT64_C(1) << 32)

struct classifier {
	unsigned limit_count;
	unsigned default_class; /* the limit for all callers, or else limit_count */
	size_t count;
	uint64_t members[]; /* sorted; each is (uid or GID_FLAG | gid) << 8 | limit */
};

static int
compare_members(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void
add_members(struct classifier *classifier, const struct config_ids *list, uint64_t kind,
	    unsigned limit)
{
	for (size_t i = 0; i < list->count; i++)
		classifier->members[classifier->count++] = (kind | list->ids[i]) << 8 | limit;
}

struct classifier *
classifier_new(const struct config *config)
{
	struct classifier *classifier;
	size_t count = 0;

	for (size_t i = 0; i < config->limit_count; i++)
		count += config->limits[i].uids.count + config->limits[i].gids.count;
	classifier = must(calloc(1, sizeof(*classifier) + count * sizeof(uint64_t)));
	classifier->default_class = classifier->limit_count = (unsigned)config->limit_count;
	for (unsigned i = 0; i < classifier->limit_count; i++) {
		add_members(classifier, &config->limits[i].uids, 0, i);
		add_members(classifier, &config->limits[i].gids, GID_FLAG, i);
		if (config_limit_is_for_all(&config->limits[i]))
			classifier->default_class = i;
	}
	qsort(classifier->members, count, sizeof(uint64_t), compare_members);
	return classifier;
}

void
classifier_free(struct classifier *classifier)
{
	free(classifier);
}

/* Adds to `match` each limit that lists `id`, which is a uid or GID_FLAG | gid. */
static void
add_limits_of(const struct classifier *classifier, uint64_t id, struct limit_match *match)
{
	size_t low = 0, high = classifier->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (classifier->members[middle] >> 8 < id)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < classifier->count && classifier->members[low] >> 8 == id; low++) {
		uint8_t limit = (uint8_t)classifier->members[low];

		if (memchr(match->limits, limit, match->count) == NULL)
			match->limits[match->count++] = limit;
	}
}

void
classifier_match(const struct classifier *classifier, const struct credential *caller,
		 struct limit_match *match)
{
	match->count = 0;
	if (!caller->anonymous) {
		add_limits_of(classifier, caller->uid, match);
		add_limits_of(classifier, GID_FLAG | caller->gid, match);
		for (uint32_t i = 0; i < caller->group_count; i++)
			add_limits_of(classifier, GID_FLAG | caller->groups[i], match);
	}
	match->listed_count = match->count;
	match->class = match->count > 0 ? match->limits[0] : classifier->default_class;
	if (classifier->default_class < classifier->limit_count)
		match->limits[match->count++] = (uint8_t)classifier->default_class;
}

bool
classifier_match_equal(const struct limit_match *a, const struct limit_match *b)
{
	return a->count == b->count && memcmp(a->limits, b->limits, a->count) == 0;
}
