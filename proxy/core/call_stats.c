#include "proxy/core/call_stats.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/core/user_stats.h"
#include "proxy/lib/histogram.h"
#include "proxy/lib/memory.h"

/* Servers treat a call without a credential as coming from this uid. */
#define NOBODY 65534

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

struct export_counts {
	_Atomic uint64_t bytes_read, bytes_written;
	struct histogram cache, nas;
	_Atomic uint64_t calls[PROC_FILE_COUNT], errors[ERROR_COUNT];
};

struct worker_stats {
	_Alignas(64) struct export_counts exports[CONFIG_MAX_EXPORTS];
	struct user_stats users;
	_Atomic uint64_t stray_calls;
};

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
	const struct credential *caller = &request->call.caller;
	const union proc_results *results = &request->reply.results;
	struct export_counts *counts = &worker->exports[export];
	struct user_stats_entry *user =
		user_stats_get(&worker->users, caller->anonymous ? NOBODY : caller->uid, now);
	nfsstat3 status = reply_reported_status(&request->reply, request->call.proc);
	unsigned proc = request->call.proc->id;

	counter_add(&counts->calls[proc], 1);
	counter_add(&user->calls, 1);
	if (status != NFS3_OK) {
		counter_add(&counts->errors[error_index(status)], 1);
	} else if (proc == NFS3_READ) {
		counter_add(&counts->bytes_read, results->read.READ3res_u.resok.count);
		counter_add(&user->bytes_read, results->read.READ3res_u.resok.count);
	} else if (proc == NFS3_WRITE) {
		counter_add(&counts->bytes_written, results->write.WRITE3res_u.resok.count);
		counter_add(&user->bytes_written, results->write.WRITE3res_u.resok.count);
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

/*
 * Zero counts are listed too, or Prometheus would not see the first error of a kind as an increase.
 */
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
	const struct user_stats *users[CONFIG_MAX_THREADS] = { 0 };
	uint64_t strays = 0;

	for (unsigned i = 0; i < stats->count; i++) {
		users[i] = &stats->workers[i]->users;
		strays += stats->workers[i]->stray_calls;
	}
	set_count(json, "stray_calls", strays);
	json_object_set_new(json, "users", user_stats_report(users, stats->count));
}
