#include "proxy/fence/fences.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "proxy/fence/evidence.h"
#include "proxy/fence/known_names.h"
#include "proxy/lib/memory.h"

/*
 * A fence counts as holding a call back for this long after fences_must_wait() last said so.
 * Waiting calls poll much more often than that.
 */
#define HELD_REPORT_WINDOW (500 * MILLISECOND)

/* A busy host can keep a worker from polling, so only a gap this long begins a new wait. */
#define NEW_WAIT_AFTER (10 * SECOND)

struct fence {
	TAILQ_ENTRY(fence) entry;
	struct mutation_record *record; /* NULL if it has ended but its worker still has it */
	uint64_t *page_hashes;          /* for a WRITE sent by this run; else NULL */
	enum {
		CLEANUP_NONE,
		CLEANUP_DUE,
		CLEANUP_TAKEN,
	} cleanup;
	uint64_t new_handle_hash; /* see struct fence_cleanup */
	int64_t name_seen_at;     /* 0 until fences_expect_cleanup() has matched it */
	bool ends_on_close;
	bool declared_dead;
	uint64_t group; /* 0 until fences_next_group() has claimed it */

	/* These describe the call that the fence last held back, for fences_report(). */
	unsigned held_proc;
	int64_t held_since, held_at;
	char *held_name;
};

struct fences {
	const struct export *export;
	struct fences *next; /* in the ring of all exports */
	struct shm_table *records;
	struct known_names *known_names;
	_Atomic uint32_t in_flight; /* allocated records that belong to no fence */
	_Atomic int64_t hold_all_until;
	_Atomic uint64_t finished_cleanups;
	_Atomic size_t count; /* length of `list`; when it is 0, callers skip the lock */

	pthread_mutex_t lock; /* protects the fields below, and the fences */
	TAILQ_HEAD(, fence) list;
	uint64_t last_group;
};

static bool
conn_is_closed(const struct fence *fence)
{
	return fence->record->closed_at != 0;
}

static struct fence *
add_fence(struct fences *fences, struct mutation_record *record)
{
	struct fence *fence = NEW(struct fence);

	fence->record = record;
	TAILQ_INSERT_TAIL(&fences->list, fence, entry);
	fences->count++;
	return fence;
}

static void
free_fence(struct fence *fence)
{
	free(fence->page_hashes);
	free(fence->held_name);
	free(fence);
}

/* Takes `fence` off the list and frees its record, so that it holds nothing back any more. */
static void
deactivate_fence(struct fences *fences, struct fence *fence)
{
	if (fence->record == NULL)
		return;
	shm_table_release(fences->records, fence->record);
	fence->record = NULL;
	TAILQ_REMOVE(&fences->list, fence, entry);
	assert(TAILQ_FIRST(&fences->list) != fence); /* a hint for the static analyzer */
	fences->count--;
}

static void
remove_fence(struct fences *fences, struct fence *fence)
{
	deactivate_fence(fences, fence);
	free_fence(fence);
}

/* Ends a fence whose copy can no longer run. One that a RENAME bypassed stays for its cleanup. */
static void
retire_fence(struct fences *fences, struct fence *fence)
{
	if (fence->record == NULL || fence->record->moved_handle_hash == 0) {
		remove_fence(fences, fence);
	} else if (fence->cleanup == CLEANUP_NONE) {
		fence->cleanup = CLEANUP_DUE;
		fence->name_seen_at = 0;
	}
}

static bool
record_is_valid(const struct mutation_record *record)
{
	return record->proc < PROC_FILE_COUNT && write_state_object_is_valid(&record->object) &&
	       record->name[NAME_MAX] == '\0';
}

/*
 * The last run's connections were reset when it exited. For a copy that was still open then,
 * `delivery` stays DELIVERY_UNKNOWN.
 */
static void
restore_fence(struct fences *fences, struct mutation_record *record, int64_t now)
{
	if (record->abandoned_at == 0)
		record->abandoned_at = now;
	if (record->closed_at == 0)
		record->closed_at = now;
	add_fence(fences, record);
}

struct fences *
fences_new(const struct export *export, struct shm_table *records, struct fences *other,
	   int64_t now)
{
	struct fences *fences = NEW(struct fences);
	struct mutation_record *record = NULL;

	fences->export = export;
	fences->next = other != NULL ? other->next : fences;
	if (other != NULL)
		other->next = fences;
	fences->records = records;
	fences->known_names = known_names_new();
	pthread_mutex_init(&fences->lock, NULL);
	TAILQ_INIT(&fences->list);
	while ((record = shm_table_next(records, record)) != NULL)
		if (record->object.export == export->id && record_is_valid(record))
			restore_fence(fences, record, now);
	return fences;
}

void
fences_free(struct fences *fences)
{
	for (struct fence *fence = TAILQ_FIRST(&fences->list), *next; fence != NULL; fence = next) {
		next = TAILQ_NEXT(fence, entry);
		free_fence(fence);
	}
	known_names_free(fences->known_names);
	pthread_mutex_destroy(&fences->lock);
	free(fences);
}

struct known_names *
fences_known_names(const struct fences *fences)
{
	return fences->known_names;
}

void
fences_hold_all(struct fences *fences, int64_t until)
{
	fences->hold_all_until = until;
}

/*
 * An export leaves at least as many records free as it has in flight, so that its retries and other
 * exports can get one.
 */
struct mutation_record *
fences_alloc_record(struct fences *fences)
{
	struct mutation_record *record = NULL;

	if (fences->in_flight < shm_table_free_count(fences->records))
		record = shm_table_alloc(fences->records);
	fences->in_flight += record != NULL;
	return record;
}

/* Returns whether `call` either creates an object or fails, so that its reply shows what it did. */
static bool
creates_or_fails(const struct call *call)
{
	return proc_creates(call->proc) &&
	       (call->proc->id != NFS3_CREATE || call->args.create.how.mode != UNCHECKED);
}

static void
record_creation(struct mutation_record *record, const struct call *call)
{
	const createhow3 *how = &call->args.create.how;
	const sattr3 *attributes = evidence_create_attributes((struct call *)call);

	record->created_name = footprint_hash_exact_name(call);
	snprintf(record->name, sizeof(record->name), "%s", call->args.name.name);
	if (attributes != NULL && attributes->atime.set_it == SET_TO_CLIENT_TIME)
		record->atime_mark = attributes->atime.set_atime_u.atime;
	record->is_exclusive = call->proc->id == NFS3_CREATE && how->mode == EXCLUSIVE;
	if (record->is_exclusive)
		memcpy(record->verifier, how->createhow3_u.verf, sizeof(record->verifier));
}

void
fences_publish_record(struct fences *fences, struct mutation_record *record,
		      const struct fence_subject *subject, const struct endpoints *connection)
{
	const struct call *call = subject->call;

	*record = (struct mutation_record){
		.id = subject->id,
		.footprint = subject->footprint,
		.proc = call->proc->id,
		.connection = *connection,
		.object = write_state_make_object(fences->export->id, &call->args.handle,
						  &call->caller),
	};
	/* LINK's first handle is the file's, but it is the directory that changes. */
	if (call->proc->id == NFS3_LINK)
		handle_set(&record->object.handle, &call->args.link.link.dir);
	/* A name that the record cannot hold cannot be cleaned up, so no RENAME may bypass it. */
	if (creates_or_fails(call) && strlen(call->args.name.name) < sizeof(record->name))
		record_creation(record, call);
	shm_table_publish(fences->records, record);
}

void
fences_release_record(struct fences *fences, struct mutation_record *record)
{
	if (record == NULL)
		return;
	shm_table_release(fences->records, record);
	fences->in_flight--;
}

struct fence *
fences_add(struct fences *fences, struct mutation_record *record, const struct call *call,
	   int64_t now)
{
	uint64_t *page_hashes =
		call->proc->id == NFS3_WRITE ? footprint_hash_pages(&call->args.write) : NULL;
	struct fence *fence;

	fences->in_flight--;
	record->abandoned_at = now;
	pthread_mutex_lock(&fences->lock);
	fence = add_fence(fences, record);
	fence->page_hashes = page_hashes;
	pthread_mutex_unlock(&fences->lock);
	return fence;
}

void
fences_handle_reply(struct fences *fences, struct fence *fence, bool succeeded,
		    const nfs_fh3 *new_handle)
{
	pthread_mutex_lock(&fences->lock);
	if (new_handle != NULL)
		fence->new_handle_hash = handle_hash(new_handle);
	if (succeeded)
		retire_fence(fences, fence);
	else
		remove_fence(fences, fence);
	pthread_mutex_unlock(&fences->lock);
}

void
fences_finish_cleanup(struct fences *fences, struct fence *fence)
{
	pthread_mutex_lock(&fences->lock);
	fences->finished_cleanups++;
	remove_fence(fences, fence);
	pthread_mutex_unlock(&fences->lock);
}

void
fences_connection_closed(struct fences *fences, struct fence *fence, bool acknowledged, int64_t now)
{
	pthread_mutex_lock(&fences->lock);
	if (fence->record == NULL || fence->ends_on_close || fence->declared_dead) {
		retire_fence(fences, fence);
	} else {
		fence->record->closed_at = now;
		fence->record->delivery =
			acknowledged ? DELIVERY_ACKNOWLEDGED : DELIVERY_UNACKNOWLEDGED;
	}
	pthread_mutex_unlock(&fences->lock);
}

/* Returns when the fence of `record` ends without other evidence, or CONFIG_FOREVER. */
static int64_t
expiry_time(const struct fences *fences, const struct mutation_record *record)
{
	int64_t timeout = fences->export->config->write_fence;
	int64_t end = timeout != CONFIG_FOREVER ? record->abandoned_at + timeout : CONFIG_FOREVER;

	return record->delivery == DELIVERY_UNACKNOWLEDGED
		       ? MIN(end, record->closed_at + MAX_SEGMENT_LIFETIME)
		       : end;
}

bool
fences_needs_reset(struct fences *fences, const struct fence *fence, int64_t now)
{
	bool needed;

	pthread_mutex_lock(&fences->lock);
	needed = fence->record != NULL &&
		 (fence->declared_dead || now >= expiry_time(fences, fence->record));
	pthread_mutex_unlock(&fences->lock);
	return needed;
}

/* Takes the lock, and ends the expired fences whose connection is closed. */
static void
lock_and_expire(struct fences *fences, int64_t now)
{
	pthread_mutex_lock(&fences->lock);
	for (struct fence *fence = TAILQ_FIRST(&fences->list), *next; fence != NULL; fence = next) {
		next = TAILQ_NEXT(fence, entry);
		if (conn_is_closed(fence) && now >= expiry_time(fences, fence->record))
			retire_fence(fences, fence);
	}
}

void
fences_handle_effect(struct fences *fences, uint64_t id, bool certainly_ours)
{
	struct fence *fence;

	pthread_mutex_lock(&fences->lock);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (fence->record->id == id && fence->record->moved_handle_hash == 0)
			break;
	if (fence != NULL && conn_is_closed(fence))
		remove_fence(fences, fence);
	else if (fence != NULL && certainly_ours)
		deactivate_fence(fences, fence);
	else if (fence != NULL)
		fence->ends_on_close = true;
	pthread_mutex_unlock(&fences->lock);
}

/* Returns whether the fence checker can be expected to end `fence` soon. */
static bool
is_being_checked(const struct fences *fences, const struct fence *fence)
{
	const struct link *link = linkset_find(&fences->export->links, &fence->record->connection);

	return conn_is_closed(fence) && link != NULL && link->unresponsive_since == 0;
}

static bool
renames_created_name(const struct fence *fence, const struct call *call)
{
	return call->proc->id == NFS3_RENAME &&
	       fence->record->created_name == footprint_hash_exact_name(call);
}

/*
 * Only the first RENAME of the created name may bypass a fence, only in the fence's own export, and
 * only if the fence is not about to end anyway. See fences_record_rename().
 */
static bool
rename_may_bypass(const struct fences *fences, const struct fence *fence,
		  const struct fence_subject *subject)
{
	if (fence->record->renamed_by != 0)
		return fence->record->renamed_by == subject->id;
	return fence->record->object.export == fences->export->id &&
	       renames_created_name(fence, subject->call) && !is_being_checked(fences, fence);
}

/*
 * Returns whether the copy behind `fence` could undo `subject`. The calls of a cleanup are
 * internal, and must get past the fence that they clean up. A WRITE of the same bytes cannot be
 * undone.
 */
static bool
could_undo(const struct fences *fences, const struct fence *fence,
	   const struct fence_subject *subject)
{
	const struct footprint *late = &fence->record->footprint, *next = &subject->footprint;
	const struct call *call = subject->call;

	if (fence->cleanup != CLEANUP_NONE && subject->is_internal)
		return false;
	if (footprint_name_conflict(late, next))
		return !rename_may_bypass(fences, fence, subject);
	if (fence->record->renamed_by != 0 && late->added_name == next->added_name)
		return true;
	if (footprint_attribute_conflict(late, next))
		return true;
	return footprint_data_conflict(late, next) &&
	       (fence->page_hashes == NULL || call->proc->id != NFS3_WRITE ||
		!footprint_same_bytes(late->data, fence->page_hashes, &call->args.write));
}

static void
record_wait(struct fence *fence, unsigned proc, int64_t now)
{
	if (fence->held_at == 0 || now - fence->held_at >= NEW_WAIT_AFTER)
		fence->held_since = now;
	fence->held_at = now;
	fence->held_proc = proc;
}

static void
record_held_call(struct fence *fence, const struct fence_subject *subject, int64_t now)
{
	struct call *call = (struct call *)subject->call;
	const struct footprint *late = &fence->record->footprint;
	uint64_t fenced_name = late->removed_name != 0 ? late->removed_name : late->added_name;
	bool is_target =
		call->proc->id == NFS3_RENAME && subject->footprint.added_name == fenced_name;
	const diropargs3 *name = call_name(call, is_target);

	record_wait(fence, call->proc->id, now);
	if (name != NULL && fence->held_name == NULL)
		fence->held_name = must(strdup(name->name));
}

/*
 * Iterates over the exports whose fences may apply to `own`: `own` itself, and then all others. The
 * roots do not tell which of them share files, as an export may have many file systems. It skips
 * exports without fences. `current` is NULL at first, and the result is NULL at the end.
 */
static struct fences *
next_with_fences(struct fences *own, struct fences *current)
{
	if (current == NULL && own->count > 0)
		return own;
	for (current = current != NULL ? current->next : own->next; current != own;
	     current = current->next)
		if (current->count > 0)
			return current;
	return NULL;
}

/*
 * Two NASes can have equal fsids and handles, so another export's fence applies only if its server
 * is also a server of `own`.
 */
static bool
applies_to(const struct fences *own, const struct fence *fence)
{
	return fence->record->object.export == own->export->id ||
	       linkset_find(&own->export->links, &fence->record->connection) != NULL;
}

static bool
export_blocks_mutation(const struct fences *own, struct fences *fences,
		       const struct fence_subject *subject, int64_t now)
{
	struct fence *fence;

	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (fence->record->id != subject->id && could_undo(own, fence, subject) &&
		    applies_to(own, fence))
			break;
	if (fence != NULL)
		record_held_call(fence, subject, now);
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

bool
fences_must_wait(struct fences *fences, const struct fence_subject *subject, int64_t now)
{
	for (struct fences *current = NULL; (current = next_with_fences(fences, current)) != NULL;)
		if (export_blocks_mutation(fences, current, subject, now))
			return true;
	return now < fences->hold_all_until;
}

enum own_fence_state
fences_own_state(struct fences *fences, const struct fence_subject *subject, bool waiting,
		 int64_t now)
{
	enum own_fence_state state = OWN_FENCES_NONE;
	struct fence *fence;

	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry) {
		if (fence->record->id != subject->id)
			continue;
		if (state != OWN_FENCES_ACTIVE)
			state = is_being_checked(fences, fence) ? OWN_FENCES_ENDING
								: OWN_FENCES_ACTIVE;
		if (waiting)
			record_held_call(fence, subject, now);
	}
	pthread_mutex_unlock(&fences->lock);
	return state;
}

void
fences_record_rename(struct fences *fences, const struct fence_subject *rename,
		     const struct handle *moved)
{
	struct fence *fence;

	if (fences->count == 0)
		return;
	pthread_mutex_lock(&fences->lock);
	TAILQ_FOREACH(fence, &fences->list, entry) {
		if (fence->record->renamed_by != 0 || !renames_created_name(fence, rename->call))
			continue;
		fence->record->renamed_by = rename->id;
		if (moved != NULL) {
			nfs_fh3 handle = handle_view(moved);

			fence->record->moved_handle_hash = handle_hash(&handle);
		}
	}
	pthread_mutex_unlock(&fences->lock);
}

bool
fences_bypassed_by(struct fences *fences, const struct fence_subject *rename)
{
	struct fence *fence;

	pthread_mutex_lock(&fences->lock);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (fence->record->renamed_by == rename->id)
			break;
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

/*
 * Returns whether another abandoned copy can still create the name of `fence`. The cleanup's REMOVE
 * would have to wait for that copy's fence, and the name could lead to a different object by then.
 */
static bool
name_may_be_recreated(const struct fences *fences, const struct fence *fence)
{
	const struct fence *other;

	TAILQ_FOREACH(other, &fences->list, entry)
		if (other->cleanup == CLEANUP_NONE &&
		    other->record->footprint.added_name == fence->record->footprint.added_name)
			return true;
	return false;
}

bool
fences_take_cleanup(struct fences *fences, struct fence_cleanup *cleanup, int64_t now)
{
	struct fence *fence;

	if (fences->count == 0)
		return false;
	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (fence->cleanup == CLEANUP_DUE && !name_may_be_recreated(fences, fence))
			break;
	if (fence != NULL) {
		fence->cleanup = CLEANUP_TAKEN;
		*cleanup = (struct fence_cleanup){ fence, *fence->record, fence->new_handle_hash };
	}
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

uint64_t
fences_finished_cleanups(const struct fences *fences)
{
	return fences->finished_cleanups;
}

static bool
is_bypassed_in(const struct fence *fence, const nfs_fh3 *dir)
{
	return fence->record->moved_handle_hash != 0 &&
	       handle_matches(&fence->record->object.handle, dir);
}

bool
fences_any_bypassed_in(struct fences *fences, const nfs_fh3 *dir)
{
	const struct fence *fence;

	if (fences->count == 0)
		return false;
	pthread_mutex_lock(&fences->lock);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (is_bypassed_in(fence, dir))
			break;
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

/* Until the RENAME has run, the name leads to the object that it moves. */
static bool
may_be_late_object(const struct mutation_record *creation, const struct listing_entry *entry)
{
	return listing_entry_is(entry, creation->name) &&
	       (!entry->handle.handle_follows ||
		handle_hash(&entry->handle.post_op_fh3_u.handle) != creation->moved_handle_hash);
}

bool
fences_expect_cleanup(struct fences *fences, const nfs_fh3 *dir, const struct listing_entry *entry,
		      int64_t now)
{
	struct fence *fence;
	bool expected = false;

	pthread_mutex_lock(&fences->lock);
	TAILQ_FOREACH(fence, &fences->list, entry) {
		if (!is_bypassed_in(fence, dir) || !may_be_late_object(fence->record, entry))
			continue;
		if (fence->name_seen_at == 0)
			fence->name_seen_at = now;
		expected |= now - fence->name_seen_at < LATE_NAME_WAIT;
	}
	pthread_mutex_unlock(&fences->lock);
	return expected;
}

bool
fences_any_active(const struct fences *fences, int64_t now)
{
	return fences->count > 0 || now < fences->hold_all_until;
}

static bool
export_covers_file(const struct fences *own, struct fences *fences, const nfs_fh3 *file,
		   int64_t now)
{
	struct fence *fence;

	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry) {
		const struct mutation_record *record = fence->record;

		if (record->footprint.data.first < record->footprint.data.end &&
		    handle_matches(&record->object.handle, file) && applies_to(own, fence))
			break;
	}
	if (fence != NULL)
		record_wait(fence, PROC_NLM_UNLOCK, now);
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

bool
fences_cover_file(struct fences *fences, const nfs_fh3 *file, int64_t now)
{
	for (struct fences *current = NULL; (current = next_with_fences(fences, current)) != NULL;)
		if (export_covers_file(fences, current, file, now))
			return true;
	return false;
}

size_t
fences_declare_dead(struct fences *fences, const union address *server)
{
	size_t count = 0;

	pthread_mutex_lock(&fences->lock);
	for (struct fence *fence = TAILQ_FIRST(&fences->list), *next; fence != NULL; fence = next) {
		next = TAILQ_NEXT(fence, entry);
		if (fence->declared_dead || fence->cleanup != CLEANUP_NONE ||
		    !address_equal(&fence->record->connection.server, server))
			continue;
		count++;
		if (conn_is_closed(fence))
			retire_fence(fences, fence);
		else
			fence->declared_dead = true;
	}
	pthread_mutex_unlock(&fences->lock);
	return count;
}

static bool
is_same_connection(const struct endpoints *a, const struct endpoints *b)
{
	return address_equal(&a->local, &b->local) && address_equal(&a->server, &b->server) &&
	       address_port(&a->local) == address_port(&b->local);
}

static void
add_to_group(struct fence_group *group, struct fence *fence)
{
	const struct mutation_record *record = fence->record;
	nfs_fh3 handle = handle_view(&record->object.handle);

	fence->group = group->id;
	if (record->delivery != DELIVERY_ACKNOWLEDGED)
		group->packets_expire_at =
			MAX(group->packets_expire_at, record->closed_at + MAX_SEGMENT_LIFETIME);
	for (size_t i = 0; i < group->object_count; i++)
		if (handle_matches(&group->objects[i].record.handle, &handle))
			return;
	group->objects = must(
		reallocarray(group->objects, group->object_count + 1, sizeof(*group->objects)));
	group->objects[group->object_count++] =
		(struct fenced_object){ record->object, record->footprint.file == 0 };
}

bool
fences_next_group(struct fences *fences, struct fence_group *group, int64_t now)
{
	struct fence *fence;

	*group = (struct fence_group){ 0 };
	if (fences->count == 0)
		return false;
	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry) {
		if (!conn_is_closed(fence) || fence->group != 0 || fence->cleanup != CLEANUP_NONE)
			continue;
		if (group->id == 0) {
			group->id = ++fences->last_group;
			group->connection = fence->record->connection;
		}
		if (is_same_connection(&group->connection, &fence->record->connection))
			add_to_group(group, fence);
	}
	pthread_mutex_unlock(&fences->lock);
	return group->id != 0;
}

bool
fences_group_is_active(struct fences *fences, uint64_t group, int64_t now)
{
	struct fence *fence;

	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (fence->group == group && fence->cleanup == CLEANUP_NONE)
			break;
	pthread_mutex_unlock(&fences->lock);
	return fence != NULL;
}

void
fences_end_group(struct fences *fences, uint64_t group)
{
	pthread_mutex_lock(&fences->lock);
	for (struct fence *fence = TAILQ_FIRST(&fences->list), *next; fence != NULL; fence = next) {
		next = TAILQ_NEXT(fence, entry);
		if (fence->group == group)
			retire_fence(fences, fence);
	}
	pthread_mutex_unlock(&fences->lock);
}

static void
fill_report(const struct fences *fences, const struct fence *fence, struct fence_report *report)
{
	*report = (struct fence_report){ .abandoned = *fence->record,
					 .waits_for = FENCE_WAITS_FOR_REPLY,
					 .ends_at = expiry_time(fences, fence->record),
					 .held_proc = fence->held_proc,
					 .held_since = fence->held_since };
	if (conn_is_closed(fence))
		report->waits_for = fence->record->delivery == DELIVERY_UNACKNOWLEDGED
					    ? FENCE_WAITS_FOR_PACKETS
					    : FENCE_WAITS_FOR_NODE;
	if (fence->held_name != NULL)
		snprintf(report->name, sizeof(report->name), "%s", fence->held_name);
}

size_t
fences_report(struct fences *fences, struct fence_report *reports, size_t max_reports,
	      size_t *active_count, int64_t now)
{
	const struct fence *fence;
	size_t count = 0;

	lock_and_expire(fences, now);
	TAILQ_FOREACH(fence, &fences->list, entry)
		if (count < max_reports && fence->held_at != 0 &&
		    now - fence->held_at < HELD_REPORT_WINDOW)
			fill_report(fences, fence, &reports[count++]);
	*active_count = fences->count;
	pthread_mutex_unlock(&fences->lock);
	return count;
}
