#include "proxy/core/call_stats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/histogram.h"
#include "proxy/lib/memory.h"

#define ERROR_ENTRY(name)                                                                          \
	{                                                                                          \
		NFS3ERR_##name, #name                                                              \
	}

/* These are the errors of RFC 1813 section 2.6. The last also counts any unknown status. */
static const struct {
	nfsstat3 status;
	const char *name;
} errors[] = {
	ERROR_ENTRY(NOENT),       ERROR_ENTRY(PERM),       ERROR_ENTRY(IO),
	ERROR_ENTRY(NXIO),        ERROR_ENTRY(ACCES),      ERROR_ENTRY(EXIST),
	ERROR_ENTRY(XDEV),        ERROR_ENTRY(NODEV),      ERROR_ENTRY(NOTDIR),
	ERROR_ENTRY(ISDIR),       ERROR_ENTRY(INVAL),      ERROR_ENTRY(FBIG),
	ERROR_ENTRY(NOSPC),       ERROR_ENTRY(ROFS),       ERROR_ENTRY(MLINK),
	ERROR_ENTRY(NAMETOOLONG), ERROR_ENTRY(NOTEMPTY),   ERROR_ENTRY(DQUOT),
	ERROR_ENTRY(STALE),       ERROR_ENTRY(REMOTE),     ERROR_ENTRY(BADHANDLE),
	ERROR_ENTRY(NOT_SYNC),    ERROR_ENTRY(BAD_COOKIE), ERROR_ENTRY(NOTSUPP),
	ERROR_ENTRY(TOOSMALL),    ERROR_ENTRY(BADTYPE),    ERROR_ENTRY(JUKEBOX),
	ERROR_ENTRY(SERVERFAULT),
};

#define ERROR_COUNT (sizeof(errors) / sizeof(errors[0]))

#define USER_STATS_REPORTED 256

/* The table of users has four times as many entries as are reported, so few sets overflow. */
#define USER_STATS_SETS 128
#define USER_STATS_WAYS 8

struct user_stats_entry {
	_Atomic uint32_t seq; /* a seqlock: odd while the entry is being reassigned */
	_Atomic uint32_t uid;
	_Atomic int64_t seen_at; /* 0 for a free entry */
	_Atomic uint64_t calls, nas_calls, bytes_read, bytes_written;
};

struct user_totals {
	uint32_t uid;
	int64_t seen_at;
	uint64_t calls, nas_calls, bytes_read, bytes_written;
};

struct export_counts {
	_Atomic uint64_t bytes_read, bytes_written;
	struct histogram cache, nas;
	_Atomic uint64_t calls[PROC_FILE_COUNT], errors[ERROR_COUNT];
};

struct worker_stats {
	_Alignas(64) struct export_counts exports[CONFIG_MAX_EXPORTS];
	struct user_stats_entry users[USER_STATS_SETS][USER_STATS_WAYS]; /* the recent ones */
	_Atomic uint64_t stray_calls;
};

/* Returns the entry for `uid`. A new user replaces the least recently seen one of its set. */
static struct user_stats_entry *
get_user(struct worker_stats *worker, uint32_t uid)
{
	/* Fibonacci hashing spreads uids that come in large steps, as those of containers do. */
	uint32_t hash = uid * UINT32_C(2654435769);
	struct user_stats_entry *set = worker->users[(uint64_t)hash * USER_STATS_SETS >> 32];
	struct user_stats_entry *oldest = set;

	for (struct user_stats_entry *entry = set; entry < set + USER_STATS_WAYS; entry++) {
		if (entry->uid == uid && entry->seen_at != 0)
			return entry;
		if (entry->seen_at < oldest->seen_at)
			oldest = entry;
	}
	oldest->seq++;
	oldest->uid = uid;
	oldest->calls = oldest->nas_calls = oldest->bytes_read = oldest->bytes_written = 0;
	oldest->seq++;
	return oldest;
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

/* Returns the most recently seen users, summed over the workers and sorted by uid. */
static json_t *
report_users(const struct call_stats *stats)
{
	struct user_totals *users = must(
		malloc(sizeof(*users) * USER_STATS_SETS * USER_STATS_WAYS * MAX(stats->count, 1)));
	json_t *list = must(json_array());
	size_t found = 0;

	for (unsigned i = 0; i < stats->count; i++)
		for (unsigned set = 0; set < USER_STATS_SETS; set++)
			for (unsigned way = 0; way < USER_STATS_WAYS; way++)
				found += copy_entry(&users[found],
						    &stats->workers[i]->users[set][way]);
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

struct worker_stats *
call_stats_add_worker(struct call_stats *stats)
{
	struct worker_stats *worker =
		must(aligned_alloc(_Alignof(struct worker_stats), sizeof(*worker)));

	assert(stats->count < CONFIG_MAX_THREADS);
	stats->workers[stats->count++] = memset(worker, 0, sizeof(*worker));
	return worker;
}

void
call_stats_clear(struct call_stats *stats)
{
	while (stats->count > 0)
		free(stats->workers[--stats->count]);
}

static size_t
error_index(nfsstat3 status)
{
	size_t i = 0;

	while (i < ERROR_COUNT - 1 && errors[i].status != status)
		i++;
	return i;
}

/* A stage may answer a mutation or a COMMIT from calls of its own, but never from a cache. */
static bool
needed_nas(const struct request *request)
{
	return request->reply_node != NODE_ANY || request->fetched_indirectly ||
	       proc_mutates(request->call.proc) || request->call.proc->id == NFS3_COMMIT;
}

void
call_stats_record(struct worker_stats *worker, size_t export, const struct request *request,
		  int64_t began_at, int64_t now)
{
	struct export_counts *counts = &worker->exports[export];
	struct user_stats_entry *user = get_user(worker, request_uid(request));
	nfsstat3 status = reply_reported_status(&request->reply, request->call.proc);
	unsigned proc = request->call.proc->id;
	uint32_t bytes = request_bytes_moved(request);

	atomic_store_explicit(&user->seen_at, now, memory_order_relaxed);
	counter_add(&counts->calls[proc], 1);
	counter_add(&user->calls, 1);
	if (status != NFS3_OK) {
		counter_add(&counts->errors[error_index(status)], 1);
	} else if (proc == NFS3_READ) {
		counter_add(&counts->bytes_read, bytes);
		counter_add(&user->bytes_read, bytes);
	} else if (proc == NFS3_WRITE) {
		counter_add(&counts->bytes_written, bytes);
		counter_add(&user->bytes_written, bytes);
	}
	if (began_at != 0) {
		bool nas = needed_nas(request);

		counter_add(&user->nas_calls, nas);
		histogram_record(nas ? &counts->nas : &counts->cache, now - began_at);
	}
}

void
call_stats_record_stray(struct worker_stats *worker)
{
	counter_add(&worker->stray_calls, 1);
}

static void
add_counts(struct export_counts *total, const struct export_counts *part)
{
	counter_add(&total->bytes_read, part->bytes_read);
	counter_add(&total->bytes_written, part->bytes_written);
	histogram_merge(&total->cache, &part->cache);
	histogram_merge(&total->nas, &part->nas);
	for (size_t i = 0; i < PROC_FILE_COUNT; i++)
		counter_add(&total->calls[i], part->calls[i]);
	for (size_t i = 0; i < ERROR_COUNT; i++)
		counter_add(&total->errors[i], part->errors[i]);
}

static void
set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, must(json_integer((json_int_t)count)));
}

uint64_t
call_stats_count(const struct call_stats *stats, size_t export)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < stats->count; i++)
		for (size_t proc = NFS3_GETATTR; proc < PROC_FILE_COUNT; proc++)
			count += stats->workers[i]->exports[export].calls[proc];
	return count;
}

/* Zeros are listed too, or Prometheus would not see the first error of a kind as an increase. */
void
call_stats_report_export(const struct call_stats *stats, size_t export, json_t *json)
{
	json_t *calls = must(json_object()), *failures = must(json_object());
	struct export_counts total = { 0 };

	for (unsigned i = 0; i < stats->count; i++)
		add_counts(&total, &stats->workers[i]->exports[export]);
	for (size_t i = NFS3_GETATTR; i < PROC_FILE_COUNT; i++)
		set_count(calls, procs[i].name, total.calls[i]);
	for (size_t i = 0; i < ERROR_COUNT; i++)
		set_count(failures, errors[i].name, total.errors[i]);
	json_object_set_new(json, "calls", calls);
	json_object_set_new(json, "errors", failures);
	set_count(json, "bytes_read", total.bytes_read);
	set_count(json, "bytes_written", total.bytes_written);
	json_object_set_new(json, "latency",
			    must(json_pack("{s:o, s:o}", "cache", histogram_report(&total.cache),
					   "nas", histogram_report(&total.nas))));
}

void
call_stats_report(const struct call_stats *stats, json_t *json)
{
	uint64_t strays = 0;

	for (unsigned i = 0; i < stats->count; i++)
		strays += stats->workers[i]->stray_calls;
	set_count(json, "stray_calls", strays);
	json_object_set_new(json, "users", report_users(stats));
}
