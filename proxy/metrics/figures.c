#include "proxy/metrics/figures.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/metrics/census.h"
#include "proxy/metrics/histogram.h"

/* As whom servers take a call that has no credential. */
#define NOBODY 65534

#define NAMED(name)                                                                                \
	{                                                                                          \
		NFS3ERR_##name, #name                                                              \
	}

/* RFC 1813 section 2.6. The last stands for all that a NAS makes up, too. */
static const struct {
	nfsstat3 status;
	const char *name;
} errors[] = {
	NAMED(NOENT),       NAMED(PERM),     NAMED(IO),          NAMED(NXIO),    NAMED(ACCES),
	NAMED(EXIST),       NAMED(XDEV),     NAMED(NODEV),       NAMED(NOTDIR),  NAMED(ISDIR),
	NAMED(INVAL),       NAMED(FBIG),     NAMED(NOSPC),       NAMED(ROFS),    NAMED(MLINK),
	NAMED(NAMETOOLONG), NAMED(NOTEMPTY), NAMED(DQUOT),       NAMED(STALE),   NAMED(REMOTE),
	NAMED(BADHANDLE),   NAMED(NOT_SYNC), NAMED(BAD_COOKIE),  NAMED(NOTSUPP), NAMED(TOOSMALL),
	NAMED(BADTYPE),     NAMED(JUKEBOX),  NAMED(SERVERFAULT),
};

#define ERROR_COUNT (sizeof(errors) / sizeof(errors[0]))

struct export_counts {
	_Atomic uint64_t bytes_read, bytes_written;
	struct histogram cache, nas;
	_Atomic uint64_t calls[PROC_FILE_COUNT], errors[ERROR_COUNT];
};

struct sheet {
	_Alignas(64) struct export_counts exports[CONFIG_MAX_EXPORTS];
	struct census census;
	_Atomic uint64_t strays;
};

struct sheet *
figures_add_sheet(struct figures *figures)
{
	struct sheet *sheet = must(aligned_alloc(_Alignof(struct sheet), sizeof(*sheet)));

	assert(figures->count < CONFIG_MAX_THREADS);
	figures->sheets[figures->count++] = memset(sheet, 0, sizeof(*sheet));
	return sheet;
}

void
figures_clear(struct figures *figures)
{
	while (figures->count > 0)
		free(figures->sheets[--figures->count]);
}

static size_t
error_index(nfsstat3 status)
{
	size_t i = 0;

	while (i < ERROR_COUNT - 1 && errors[i].status != status)
		i++;
	return i;
}

/* The stages may answer a change or a COMMIT from calls of their own, but never from a cache. */
static bool
needed_nas(const struct request *request)
{
	return request->reply_node != NODE_ANY || request->fetched_indirectly ||
	       proc_mutates(request->call.proc) || request->call.proc->id == NFS3_COMMIT;
}

void
sheet_note(struct sheet *sheet, size_t export, const struct request *request, int64_t began_at,
	   int64_t now)
{
	const struct credential *caller = &request->call.caller;
	const union proc_results *results = &request->reply.results;
	struct export_counts *counts = &sheet->exports[export];
	struct census_entry *user =
		census_find(&sheet->census, caller->anonymous ? NOBODY : caller->uid, now);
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
		histogram_note(nas ? &counts->nas : &counts->cache, now - began_at);
	}
}

void
sheet_note_stray(struct sheet *sheet)
{
	counter_add(&sheet->strays, 1);
}

static void
add_counts(struct export_counts *total, const struct export_counts *part)
{
	counter_add(&total->bytes_read, part->bytes_read);
	counter_add(&total->bytes_written, part->bytes_written);
	histogram_add(&total->cache, &part->cache);
	histogram_add(&total->nas, &part->nas);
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

/* Zeros are listed too, or Prometheus would not see the first error of a kind as an increase. */
void
figures_report_export(const struct figures *figures, size_t export, json_t *json)
{
	json_t *calls = must(json_object()), *failures = must(json_object());
	struct export_counts total = { 0 };

	for (unsigned i = 0; i < figures->count; i++)
		add_counts(&total, &figures->sheets[i]->exports[export]);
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
figures_report(const struct figures *figures, json_t *json)
{
	const struct census *censuses[CONFIG_MAX_THREADS] = { 0 };
	uint64_t strays = 0;

	for (unsigned i = 0; i < figures->count; i++) {
		censuses[i] = &figures->sheets[i]->census;
		strays += figures->sheets[i]->strays;
	}
	set_count(json, "stray_calls", strays);
	json_object_set_new(json, "users", census_report(censuses, figures->count));
}
