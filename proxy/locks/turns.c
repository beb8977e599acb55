#include "proxy/locks/turns.h"

#include <sys/param.h>

#include "proxy/base/random.h"

#define FIRST_PAUSE (4 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)

#define LONGEST_TURN (4 * SECOND)
#define REST (LONGEST_PAUSE + 50 * MILLISECOND)

void
turns_defer(struct petition *wait, int64_t now)
{
	wait->pause = MIN(MAX(2 * wait->pause, FIRST_PAUSE), LONGEST_PAUSE);
	wait->due_at = now + wait->pause - (int64_t)(random_u64() % (uint64_t)(wait->pause / 2));
}

static bool
is_held(const struct locked_file *file)
{
	const struct holding *holding;

	LIST_FOREACH(holding, &file->holdings, in_file)
		if (holding->held.count > 0)
			return true;
	return false;
}

void
turns_note_grant(struct locked_file *file, int64_t now)
{
	if (!is_held(file) && now - file->freed_at >= REST)
		file->busy_since = now;
}

void
turns_note_release(struct locked_file *file, int64_t now)
{
	if (is_held(file))
		return;
	file->freed_at = now;
	if (file->busy_since != 0 && now - file->busy_since >= LONGEST_TURN) {
		file->rest_until = now + REST;
		file->busy_since = file->rest_until;
	}
}

void
turns_call_next(struct locked_file *file)
{
	struct holding *holding;
	struct petition *wait;

	LIST_FOREACH(holding, &file->holdings, in_file) {
		TAILQ_FOREACH(wait, &holding->waits, entry) {
			wait->due_at = wait->pause = 0;
			holding_poke(holding);
		}
	}
}
