#include "proxy/core/user_stats.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

struct user_totals {
	uint32_t uid;
	int64_t seen_at;
	uint64_t calls, nas_calls, bytes_read, bytes_written;
};

static void
reassign_entry(struct user_stats_entry *entry, uint32_t uid)
{
	entry->seq++;
	entry->uid = uid;
	entry->calls = entry->nas_calls = entry->bytes_read = entry->bytes_written = 0;
	entry->seq++;
}

static struct user_stats_entry *
find_in_set(struct user_stats_entry *set, uint32_t uid)
{
	struct user_stats_entry *oldest = set;

	for (struct user_stats_entry *entry = set; entry < set + USER_STATS_WAYS; entry++) {
		if (entry->uid == uid && entry->seen_at != 0)
			return entry;
		if (entry->seen_at < oldest->seen_at)
			oldest = entry;
	}
	reassign_entry(oldest, uid);
	return oldest;
}

struct user_stats_entry *
user_stats_get(struct user_stats *stats, uint32_t uid, int64_t now)
{
	/* Fibonacci hashing spreads uids that come in large steps, as those of containers do. */
	uint32_t hash = uid * UINT32_C(2654435769);
	struct user_stats_entry *entry =
		find_in_set(stats->sets[(uint64_t)hash * USER_STATS_SETS >> 32], uid);

	atomic_store_explicit(&entry->seen_at, now, memory_order_relaxed);
	return entry;
}

/* Returns false if the entry is free, or was reassigned during the copy. */
static bool
copy_entry(struct user_totals *user, const struct user_stats_entry *entry)
{
	uint32_t seq = entry->seq;

	user->uid = entry->uid;
	user->seen_at = entry->seen_at;
	user->calls = entry->calls;
	user->nas_calls = entry->nas_calls;
	user->bytes_read = entry->bytes_read;
	user->bytes_written = entry->bytes_written;
	return user->seen_at != 0 && seq % 2 == 0 && entry->seq == seq;
}

static int
compare_uid(const void *left, const void *right)
{
	const struct user_totals *a = left, *b = right;

	return (a->uid > b->uid) - (a->uid < b->uid);
}

static int
compare_latest_first(const void *left, const void *right)
{
	const struct user_totals *a = left, *b = right;

	return (a->seen_at < b->seen_at) - (a->seen_at > b->seen_at);
}

/* Merges the entries that have the same uid, and returns the new count. */
static size_t
merge_users(struct user_totals *users, size_t count)
{
	size_t merged = 0;

	qsort(users, count, sizeof(*users), compare_uid);
	for (size_t i = 0; i < count; i++) {
		struct user_totals *sum;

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
describe_user(const struct user_totals *user)
{
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I}", "uid", (json_int_t)user->uid, "calls",
			      (json_int_t)user->calls, "bytes_read", (json_int_t)user->bytes_read,
			      "bytes_written", (json_int_t)user->bytes_written, "nas_calls",
			      (json_int_t)user->nas_calls));
}

json_t *
user_stats_report(const struct user_stats *const *tables, unsigned count)
{
	struct user_totals *users =
		must(malloc(sizeof(*users) * USER_STATS_SETS * USER_STATS_WAYS * MAX(count, 1)));
	json_t *list = must(json_array());
	size_t found = 0;

	for (unsigned i = 0; i < count; i++)
		for (unsigned set = 0; set < USER_STATS_SETS; set++)
			for (unsigned way = 0; way < USER_STATS_WAYS; way++)
				found += copy_entry(&users[found], &tables[i]->sets[set][way]);
	found = merge_users(users, found);
	if (found > USER_STATS_REPORTED) {
		qsort(users, found, sizeof(*users), compare_latest_first);
		found = USER_STATS_REPORTED;
		qsort(users, found, sizeof(*users), compare_uid);
	}
	for (size_t i = 0; i < found; i++)
		json_array_append_new(list, describe_user(&users[i]));
	free(users);
	return list;
}
