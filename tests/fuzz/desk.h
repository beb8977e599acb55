/* What the targets for locks share: a desk for one export, of id 1, that has no link. */
#ifndef TESTS_FUZZ_DESK_H
#define TESTS_FUZZ_DESK_H

#include <assert.h>

#include "proxy/locks/clerk.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/posts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void
open_desk(struct desk *desk)
{
	static struct config_export settings = { .name = "/data" };
	static struct config config = { .exports = &settings,
					.export_count = 1,
					.locks = LOCKS_NAS };
	static struct export export = { .config = &settings, .id = 1 };
	static struct service service = { .config = &config, .exports = &export };
	static struct monitor monitor, *const monitors[] = { &monitor };
	static struct lockd lockd;

	if (lockd.base == NULL)
		lockd.base = event_base_new();
	*desk = (struct desk){ .base = lockd.base,
			       .service = &service,
			       .monitors = monitors,
			       .lockd = &lockd,
			       .advance = clerk_advance };
	TAILQ_INIT(&desk->idle_files);
	TAILQ_INIT(&desk->holdings);
}

static inline void
check_range(struct range range)
{
	assert(range.first <= range.last && range.last <= RANGE_END && range.mode != MODE_NONE);
}

static inline void
check_ranges(const struct ranges *ranges)
{
	for (size_t i = 0; i < ranges->count; i++) {
		check_range(ranges->each[i]);
		assert(i == 0 || ranges->each[i - 1].last < ranges->each[i].first);
	}
}

static inline void
check_holding(const struct holding *holding)
{
	const struct petition *petition;

	check_ranges(&holding->held);
	check_ranges(&holding->unchecked);
	check_ranges(&holding->surplus);
	for (size_t i = 0; i < holding->held.count; i++)
		assert(!ranges_overlap(&holding->surplus, holding->held.each[i]));
	TAILQ_FOREACH(petition, &holding->queue, entry)
		check_range(petition->range);
	TAILQ_FOREACH(petition, &holding->waits, entry)
		check_range(petition->range);
}

static inline void
close_desk(struct desk *desk)
{
	const struct holding *holding;

	TAILQ_FOREACH(holding, &desk->holdings, entry)
		check_holding(holding);
	desk_clear(desk);
	posts_clear(desk);
	assert(desk->holding_count == 0 && desk->petition_count == 0);
}

#endif
