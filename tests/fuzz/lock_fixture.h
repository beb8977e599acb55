/* The fuzz targets of proxy/locks share this lock table. Its one export has id 1 and no links. */
#ifndef TESTS_FUZZ_LOCK_FIXTURE_H
#define TESTS_FUZZ_LOCK_FIXTURE_H

#include <assert.h>

#include "proxy/locks/lock_fsm.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/nlm_host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void
open_lock_table(struct lock_table *table)
{
	static struct config_export settings = { .name = "/data" };
	static struct config config = { .exports = &settings,
					.export_count = 1,
					.locks = LOCKS_NAS };
	static struct export export = { .config = &settings, .id = 1 };
	static struct active_config active = { .config = &config, .exports = &export };
	static struct monitor monitor, *const monitors[] = { &monitor };
	static struct lockd lockd;

	if (lockd.base == NULL)
		lockd.base = event_base_new();
	*table = (struct lock_table){ .base = lockd.base,
				      .active = &active,
				      .monitors = monitors,
				      .lockd = &lockd,
				      .run_owner = lock_fsm_run };
	TAILQ_INIT(&table->idle_files);
	TAILQ_INIT(&table->owners);
}

static inline void
check_range(struct lock_range range)
{
	assert(range.first <= range.last && range.last <= RANGE_END &&
	       range.mode != RANGE_UNLOCKED);
}

static inline void
check_ranges(const struct range_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		check_range(set->ranges[i]);
		assert(i == 0 || set->ranges[i - 1].last < set->ranges[i].first);
	}
}

static inline void
check_owner(const struct lock_owner *owner)
{
	const struct lock_request *request;

	check_ranges(&owner->held);
	check_ranges(&owner->unchecked);
	check_ranges(&owner->to_unlock);
	for (size_t i = 0; i < owner->held.count; i++)
		assert(!range_set_overlaps(&owner->to_unlock, owner->held.ranges[i]));
	TAILQ_FOREACH(request, &owner->queue, entry)
		check_range(request->range);
	TAILQ_FOREACH(request, &owner->blocked, entry)
		check_range(request->range);
}

static inline void
close_lock_table(struct lock_table *table)
{
	const struct lock_owner *owner;

	TAILQ_FOREACH(owner, &table->owners, entry)
		check_owner(owner);
	lock_table_clear(table);
	nlm_host_free_all(table);
	assert(table->owner_count == 0 && table->request_count == 0);
}

#endif
