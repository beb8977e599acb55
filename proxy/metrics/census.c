#include "proxy/metrics/census.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"

struct user {
	uint32_t uid;
	int64_t seen_at;
	uint64_t calls, nas_calls, bytes_read, bytes_written;
};

static void
hand_over(struct census_entry *entry, uint32_t uid)
{
	entry->turn++;
	entry->uid = uid;
	entry->calls = entry->nas_calls = entry->bytes_read = entry->bytes_written = 0;
	entry->turn++;
}

static struct census_entry *
find_in_row(struct census_entry *row, uint32_t uid)
{
	struct census_entry *oldest = row;

	for (struct census_entry *entry = row; entry < row + CENSUS_COLUMNS; entry++) {
		if (entry->uid == uid && entry->seen_at != 0)
			return entry;
		if (entry->seen_at < oldest->seen_at)
			oldest = entry;
	}
	hand_over(oldest, uid);
	return oldest;
}

struct census_entry *
census_find(struct census *census, uint32_t uid, int64_t now)
{
	/* Fibonacci hashing spreads uids that come in steps, as those of containers do. */
	uint32_t hash = uid * UINT32_C(2654435769);
	struct census_entry *entry =
		find_in_row(census->rows[(uint64_t)hash * CENSUS_ROWS >> 32], uid);

	atomic_store_explicit(&entry->seen_at, now, memory_order_relaxed);
	return entry;
}

/* Returns false for an entry that is free, or is changing hands. */
static bool
copy_entry(struct user *user, const struct census_entry *entry)
{
	uint32_t turn = entry->turn;

	user->uid = entry->uid;
	user->seen_at = entry->seen_at;
	user->calls = entry->calls;
	user->nas_calls = entry->nas_calls;
	user->bytes_read = entry->bytes_read;
	user->bytes_written = entry->bytes_written;
	return user->seen_at != 0 && turn % 2 == 0 && entry->turn == turn;
}

static int
by_uid(const void *left, const void *right)
{
	const struct user *a = left, *b = right;

	return (a->uid > b->uid) - (a->uid < b->uid);
}

static int
latest_first(const void *left, const void *right)
{
	const struct user *a = left, *b = right;

	return (a->seen_at < b->seen_at) - (a->seen_at > b->seen_at);
}

/* Leaves one item for each uid, and returns how many. */
static size_t
merge(struct user *users, size_t count)
{
	size_t merged = 0;

	qsort(users, count, sizeof(*users), by_uid);
	for (size_t i = 0; i < count; i++) {
		struct user *sum;

		if (merged == 0 || users[merged - 1].uid != users[i].uid) {
			users[merged++] = users[i];
			continue;
		}
		sum = &users[merged - 1];
		sum->seen_at = MAX(sum->seen_at, users[i].seen_at);
		sum->calls += users[i].calls;
		sum->nas_calls += users[i].nas_calls;
		sum->bytes_read += users[i].bytes_read;
		sum->bytes_written += users[i].bytes_written;
	}
	return merged;
}

static json_t *
describe(const struct user *user)
{
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I}", "uid", (json_int_t)user->uid, "calls",
			      (json_int_t)user->calls, "bytes_read", (json_int_t)user->bytes_read,
			      "bytes_written", (json_int_t)user->bytes_written, "nas_calls",
			      (json_int_t)user->nas_calls));
}

json_t *
census_report(const struct census *const *censuses, unsigned count)
{
	struct user *users =
		must(malloc(sizeof(*users) * CENSUS_ROWS * CENSUS_COLUMNS * MAX(count, 1)));
	json_t *list = must(json_array());
	size_t found = 0;

	for (unsigned i = 0; i < count; i++)
		for (unsigned row = 0; row < CENSUS_ROWS; row++)
			for (unsigned column = 0; column < CENSUS_COLUMNS; column++)
				found += copy_entry(&users[found], &censuses[i]->rows[row][column]);
	found = merge(users, found);
	if (found > CENSUS_REPORTED) {
		qsort(users, found, sizeof(*users), latest_first);
		found = CENSUS_REPORTED;
		qsort(users, found, sizeof(*users), by_uid);
	}
	for (size_t i = 0; i < found; i++)
		json_array_append_new(list, describe(&users[i]));
	free(users);
	return list;
}
