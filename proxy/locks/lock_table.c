#include "proxy/locks/lock_table.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/fence/fences.h"
#include "proxy/lib/memory.h"
#include "proxy/locks/nlm_peer.h"
#include "proxy/meta/meta.h"

/* A file outlives its owners, so that `held_since` and `yield_until` survive between locks. */
#define IDLE_FILE_TTL SECOND

/* Linux's nfsd tells our owners from those of this host's direct mounts by the svid alone. */
#define SVID_BASE 0x40000000U

const struct export *
lock_table_export(const struct lock_table *table, uint32_t export_id)
{
	for (size_t i = 0; i < table->active->config->export_count; i++)
		if (table->active->exports[i].id == export_id)
			return &table->active->exports[i];
	return NULL;
}

const char *
lock_table_export_name(const struct lock_table *table, uint32_t export_id)
{
	const struct export *export = lock_table_export(table, export_id);

	return export != NULL ? export->config->name : "a former export";
}

bool
lock_table_file_is_fenced(const struct lock_table *table, const struct locked_file *file,
			  int64_t now)
{
	const struct export *export = lock_table_export(table, file->export_id);
	nfs_fh3 handle = handle_view(&file->nas_handle);

	return export != NULL && export->fences != NULL &&
	       fences_cover_file(export->fences, &handle, now);
}

struct meta_export *
lock_table_file_cache(const struct lock_table *table, const struct locked_file *file)
{
	const struct export *export = lock_table_export(table, file->export_id);

	return export != NULL ? meta_find_export(table->meta, export) : NULL;
}

static uint64_t
hash_file(const struct hashtable_item *item)
{
	nfs_fh3 handle = handle_view(&CONTAINER_OF(item, struct locked_file, item)->handle);

	return handle_hash(&handle);
}

struct locked_file *
lock_table_find_file(const struct lock_table *table, const struct locked_file *key)
{
	nfs_fh3 handle = handle_view(&key->handle);

	for (struct hashtable_item *item = hashtable_chain(&table->files, handle_hash(&handle));
	     item != NULL; item = item->next) {
		struct locked_file *file = CONTAINER_OF(item, struct locked_file, item);

		if (handle_matches(&file->handle, &handle))
			return file;
	}
	return NULL;
}

struct locked_file *
lock_table_get_file(struct lock_table *table, const struct locked_file *key)
{
	struct locked_file *file = lock_table_find_file(table, key);

	if (file != NULL)
		return file;
	file = NEW(struct locked_file);
	*file = *key;
	if (!hashtable_insert(&table->files, &file->item, hash_file(&file->item), hash_file))
		must(NULL);
	TAILQ_INSERT_TAIL(&table->idle_files, file, idle_entry);
	return file;
}

void
lock_table_tick(struct lock_table *table, int64_t now)
{
	struct locked_file *file, *next;

	for (file = TAILQ_FIRST(&table->idle_files);
	     file != NULL && now - file->unlocked_at >= IDLE_FILE_TTL; file = next) {
		next = TAILQ_NEXT(file, idle_entry);
		TAILQ_REMOVE(&table->idle_files, file, idle_entry);
		hashtable_remove(&table->files, &file->item, hash_file(&file->item));
		free(file);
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

void
lock_table_clear(struct lock_table *table)
{
	for (struct lock_owner *owner = TAILQ_FIRST(&table->owners), *next; owner != NULL;
	     owner = next) {
		next = TAILQ_NEXT(owner, entry);
		lock_owner_free(owner);
	}
	lock_table_tick(table, INT64_MAX); /* frees the files, which are all idle now */
	hashtable_clear(&table->files);
}

struct lock_owner *
lock_owner_find(const struct locked_file *file, const struct kernel_owner *kernel_owner)
{
	struct lock_owner *owner;

	LIST_FOREACH(owner, &file->owners, file_entry)
		if (!owner->orphan && owner->kernel_owner.svid == kernel_owner->svid &&
		    owner->kernel_owner.digest == kernel_owner->digest &&
		    owner->kernel_owner.ipv6 == kernel_owner->ipv6)
			break;
	return owner;
}

static void
reserve_svid(struct lock_table *table, uint32_t svid)
{
	table->free_svids = MIN(table->free_svids, (svid - table->last_svid - 1) % SVID_BASE);
}

/* It looks through the owners only when the counter has reached an svid that may be in use. */
static uint32_t
next_svid(struct lock_table *table)
{
	while (table->free_svids == 0) {
		const struct lock_owner *owner;

		table->free_svids = SVID_BASE;
		TAILQ_FOREACH(owner, &table->owners, entry)
			reserve_svid(table, owner->svid);
		if (table->free_svids == 0)
			table->last_svid++;
	}
	table->free_svids--;
	return SVID_BASE | (++table->last_svid % SVID_BASE);
}

void
lock_owner_restore_svid(struct lock_owner *owner, uint32_t svid)
{
	owner->svid = svid;
	reserve_svid(owner->table, svid);
}

struct lock_owner *
lock_owner_new(struct lock_table *table, struct locked_file *file,
	       const struct kernel_owner *kernel_owner)
{
	struct lock_owner *owner;

	if (table->owner_count == LOCK_MAX_OWNERS)
		return NULL;
	owner = NEW(struct lock_owner);
	owner->table = table;
	owner->file = file;
	owner->orphan = kernel_owner == NULL;
	if (kernel_owner != NULL)
		owner->kernel_owner = *kernel_owner;
	owner->svid = next_svid(table);
	owner->timer = must(evtimer_new(table->base, table->run_owner, owner));
	TAILQ_INIT(&owner->queue);
	TAILQ_INIT(&owner->blocked);
	if (LIST_EMPTY(&file->owners))
		TAILQ_REMOVE(&table->idle_files, file, idle_entry);
	LIST_INSERT_HEAD(&file->owners, owner, file_entry);
	TAILQ_INSERT_TAIL(&table->owners, owner, entry);
	table->owner_count++;
	return owner;
}

static void
discard_request(struct lock_request *request)
{
	nlm_reply_free(request->reply);
	request->reply = NULL;
	lock_request_free(request);
}

static void
discard_requests(struct lock_request_queue *queue)
{
	for (struct lock_request *request = TAILQ_FIRST(queue), *next; request != NULL;
	     request = next) {
		next = TAILQ_NEXT(request, entry);
		lock_request_detach(request);
		discard_request(request);
	}
}

void
lock_owner_free(struct lock_owner *owner)
{
	struct lock_table *table = owner->table;

	discard_requests(&owner->queue);
	discard_requests(&owner->blocked);
	if (owner->granted != NULL)
		discard_request(owner->granted);
	lock_owner_set_host(owner, NULL);
	LIST_REMOVE(owner, file_entry);
	if (LIST_EMPTY(&owner->file->owners))
		TAILQ_INSERT_TAIL(&table->idle_files, owner->file, idle_entry);
	TAILQ_REMOVE(&table->owners, owner, entry);
	table->owner_count--;
	range_set_clear(&owner->held);
	range_set_clear(&owner->unchecked);
	range_set_clear(&owner->to_unlock);
	event_free(owner->timer);
	free(owner);
}

const char *
lock_owner_export_name(const struct lock_owner *owner)
{
	return lock_table_export_name(owner->table, owner->file->export_id);
}

bool
lock_owner_is_local(const struct lock_owner *owner)
{
	return owner->host == NULL && owner->table->active->config->locks == LOCKS_LOCAL;
}

void
lock_owner_set_host(struct lock_owner *owner, struct nlm_host *host)
{
	if (owner->host != NULL) {
		lock_owner_set_active(owner, false);
		TAILQ_REMOVE(&owner->host->owners, owner, host_entry);
	}
	owner->host = host;
	owner->synced = false;
	if (host != NULL)
		TAILQ_INSERT_TAIL(&host->owners, owner, host_entry);
}

void
lock_owner_set_active(struct lock_owner *owner, bool active)
{
	if (owner->active != active)
		owner->host->active_owners += active ? 1 : -1U;
	owner->active = active;
}

void
lock_owner_schedule(struct lock_owner *owner)
{
	event_active(owner->timer, EV_TIMEOUT, 0);
}

void
lock_owner_mark_uncertain(struct lock_owner *owner, struct lock_range range)
{
	range_set_add(&owner->to_unlock, range);
	for (size_t i = 0; i < owner->held.count; i++) {
		struct lock_range held = owner->held.ranges[i];

		if (held.first <= range.last && range.first <= held.last) {
			range_set_remove(&owner->to_unlock, held);
			range_set_add(&owner->unchecked, held);
		}
	}
	owner->next_check = LOCK_CHECK_TEST;
}

void
lock_owner_unlock(struct lock_owner *owner, struct lock_range range)
{
	range.mode = RANGE_EXCLUSIVE;
	range_set_remove(&owner->held, range);
	range_set_remove(&owner->unchecked, range);
	if (!lock_owner_is_local(owner))
		range_set_add(&owner->to_unlock, range);
	owner->next_check = LOCK_CHECK_TEST;
	owner->loss_reported = owner->loss_reported && owner->held.count > 0;
	owner->dirty = owner->logged;
}

const struct lock_owner *
lock_owner_find_conflict(const struct lock_owner *owner, struct lock_range range)
{
	const struct lock_owner *other;

	LIST_FOREACH(other, &owner->file->owners, file_entry)
		if (other != owner && range_set_conflicts(&other->held, range))
			break;
	return other;
}

struct lock_request *
lock_request_add(struct lock_owner *owner, const struct lock_request *init)
{
	struct lock_request *request = NEW(struct lock_request);

	*request = *init;
	request->owner = owner;
	TAILQ_INSERT_TAIL(&owner->queue, request, entry);
	owner->table->request_count++;
	return request;
}

void
lock_request_set_blocked(struct lock_request *request)
{
	struct lock_owner *owner = request->owner;

	TAILQ_REMOVE(&owner->queue, request, entry);
	TAILQ_INSERT_TAIL(&owner->blocked, request, entry);
	request->blocked = true;
}

void
lock_request_detach(struct lock_request *request)
{
	struct lock_owner *owner = request->owner;

	if (owner->in_flight == request)
		owner->in_flight = NULL;
	TAILQ_REMOVE(request->blocked ? &owner->blocked : &owner->queue, request, entry);
	if (request->blocked)
		owner->dirty = owner->logged;
}

void
lock_request_free(struct lock_request *request)
{
	assert(request->reply == NULL);
	request->owner->table->request_count--;
	free(request);
}
