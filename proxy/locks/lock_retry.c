#include "proxy/locks/lock_retry.h"

#include <sys/param.h>

#include "proxy/lib/random.h"

#define MIN_BACKOFF (4 * MILLISECOND)
#define MAX_BACKOFF (200 * MILLISECOND)

#define MAX_HOLD_TIME (4 * SECOND)
#define YIELD_TIME (MAX_BACKOFF + 50 * MILLISECOND)

void
schedule_retry(struct lock_request *waiter, int64_t now)
{
	waiter->backoff = MIN(MAX(2 * waiter->backoff, MIN_BACKOFF), MAX_BACKOFF);
	waiter->retry_at =
		now + waiter->backoff - (int64_t)(random_u64() % (uint64_t)(waiter->backoff / 2));
}

static bool
file_is_locked(const struct locked_file *file)
{
	const struct lock_owner *owner;

	LIST_FOREACH(owner, &file->owners, file_entry)
		if (owner->held.count > 0)
			return true;
	return false;
}

void
record_grant_time(struct locked_file *file, int64_t now)
{
	if (!file_is_locked(file) && now - file->unlocked_at >= YIELD_TIME)
		file->held_since = now;
}

void
record_unlock_time(struct locked_file *file, int64_t now)
{
	if (file_is_locked(file))
		return;
	file->unlocked_at = now;
	if (file->held_since != 0 && now - file->held_since >= MAX_HOLD_TIME) {
		file->yield_until = now + YIELD_TIME;
		file->held_since = file->yield_until;
	}
}

void
lock_table_wake_waiters(struct locked_file *file)
{
	struct lock_owner *owner;
	struct lock_request *waiter;

	LIST_FOREACH(owner, &file->owners, file_entry) {
		TAILQ_FOREACH(waiter, &owner->blocked, entry) {
			waiter->retry_at = waiter->backoff = 0;
			lock_owner_schedule(owner);
		}
	}
}
