/*
 * Writes the snapshot and the seal. Workers use the cache while the snapshot is written, so a shard
 * is locked only to copy a few records into memory, and never during I/O.
 */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/icache.h"
#include "metacache/pack.h"
#include "metacache/snapshot.h"
#include "metacache/snapshot_format.h"

#define BUCKETS_PER_LOCK 64
#define NAMES_PER_LOCK 512

/* A pending_dir is a directory whose names have yet to be written. */
struct pending_dir {
	struct meta_export *export;
	struct handle handle;
};

struct snapshot_writer {
	struct metacache *cache;
	struct packer packer;
	const atomic_bool *stop;
	int64_t begun_at;
	struct pending_dir *pending;
	size_t pending_count, pending_capacity;
	uint64_t acl_serials[ACL_NUMBERS]; /* the ACL last written under each number */
};

static void
pack_header(struct packer *packer, uint64_t magic, int64_t begun_at)
{
	pack_number(packer, magic, 8);
	pack_number(packer, SNAPSHOT_FORMAT, 4);
	pack_number(packer, (uint64_t)begun_at, 8);
}

static void
pack_exports(struct packer *packer, const struct metacache *cache)
{
	for (size_t i = 0; i < cache->export_count; i++) {
		pack_number(packer, SAVED_EXPORT, 1);
		pack_number(packer, i, 1);
		pack_number(packer, cache->exports[i]->id, 4);
		pack_number(packer, cache->exports[i]->root_key, 8);
	}
}

static void
pack_attributes(struct packer *packer, const fattr3 *attributes)
{
#define PACK_FIELD(field, bytes) pack_number(packer, attributes->field, bytes);
	SAVED_ATTRIBUTES(PACK_FIELD)
}

/* The seal has only each number's current user, so an earlier user's entry is written empty. */
static void
pack_access_entry(struct packer *packer, const struct users *users, struct access_entry access)
{
	if (access.at < users_since(users, access.user))
		access = (struct access_entry){ 0 };
	pack_number(packer, access.at, 4);
	pack_number(packer, access.user, 2);
	pack_number(packer, access.asked, 1);
	pack_number(packer, access.allowed, 1);
	pack_number(packer, access.perms, 1);
}

/* Writes the inode's ACL ahead of the inode, unless its number still stands for that ACL. */
static void
pack_acl(struct snapshot_writer *writer, const struct meta_inode *inode)
{
	const struct cached_acl *cached = inode_acl(inode, &writer->cache->acls);
	uint16_t number = inode->acl;
	struct packer *packer = &writer->packer;

	if (number == NO_ACL || writer->acl_serials[number] == cached->serial)
		return;
	writer->acl_serials[number] = cached->serial;
	pack_number(packer, SAVED_ACL, 1);
	pack_number(packer, number, 2);
	pack_number(packer, cached->value.status, 4);
	pack_number(packer, cached->value.mask, 1);
	pack_bytes(packer, cached->value.lists.data, cached->value.lists.size);
}

static void
pack_inode(struct packer *packer, const struct users *users, const struct meta_inode *inode)
{
	const struct inode_extras *extras =
		inode->extras != NULL ? inode->extras : &(struct inode_extras){ 0 };
	fattr3 attributes = inode_attributes(inode);

	pack_number(packer, SAVED_INODE, 1);
	pack_number(packer, inode->export_index, 1);
	pack_bytes(packer, inode->handle, inode->handle_size);
	pack_number(packer, inode->dir->key, 8);
	pack_number(
		packer,
		(inode->needs_revalidation ? SAVED_FLAG_NEEDS_REVALIDATION : 0) |
			(inode->acl != NO_ACL ? SAVED_FLAG_HAS_ACL : 0) |
			(inode->checked_at < inode->dir->changed_at ? SAVED_FLAG_DIR_CHANGED : 0),
		1);
	if (inode->acl != NO_ACL)
		pack_number(packer, inode->acl, 2);
	pack_number(packer, (uint64_t)inode->checked_at, 8);
	pack_number(packer, (uint64_t)inode->seen_at, 8);
	pack_number(packer, (uint64_t)inode->ctime_reached_at, 8);
	pack_attributes(packer, &attributes);
	pack_bytes(packer, extras->symlink_target,
		   extras->symlink_target != NULL ? strlen(extras->symlink_target) + 1 : 0);
	pack_number(packer, 1 + extras->access_count, 1);
	pack_access_entry(packer, users, inode->access);
	for (uint32_t i = 0; i < extras->access_count; i++)
		pack_access_entry(packer, users, extras->access[i]);
}

/* Queues a directory for save_names(). If memory is short, its names are not saved. */
static void
queue_dir(struct snapshot_writer *writer, const struct meta_inode *inode)
{
	nfs_fh3 handle = inode_handle(inode);

	if (writer->pending_count == writer->pending_capacity) {
		size_t capacity = 2 * writer->pending_capacity + BUCKETS_PER_LOCK;
		struct pending_dir *pending =
			reallocarray(writer->pending, capacity, sizeof(*pending));

		if (pending == NULL)
			return;
		writer->pending = pending;
		writer->pending_capacity = capacity;
	}
	writer->pending[writer->pending_count].export = writer->cache->exports[inode->export_index];
	handle_set(&writer->pending[writer->pending_count++].handle, &handle);
}

static void
pack_names_header(struct packer *packer, const struct meta_inode *inode)
{
	pack_number(packer, SAVED_NAMES, 1);
	pack_number(packer, inode->export_index, 1);
	pack_bytes(packer, inode->handle, inode->handle_size);
	pack_number(packer, (uint64_t)inode->seen_at, 8);
}

static void
pack_name(struct packer *packer, const struct name_entry *name)
{
	pack_number(packer, SAVED_NAME, 1);
	pack_number(packer, name->kind, 1);
	pack_bytes(packer, name->text, name->size);
	pack_bytes(packer, name->handle.data.data_val, name->handle.data.data_len);
	pack_number(packer, name->fileid, 8);
	pack_number(packer, name->cookie, 8);
}

/* Writes the next names, and the end record after the last. Returns true if more remain. */
static bool
pack_some_names(struct packer *packer, const struct names *names, struct names_cursor *cursor)
{
	struct name_entry name;

	for (int i = 0; i < NAMES_PER_LOCK; i++) {
		if (!names_next(names, cursor, &name)) {
			pack_number(packer, SAVED_NAMES_END, 1);
			pack_number(packer, names->complete, 1);
			pack_number(packer, (uint64_t)names->unverified_since, 8);
			pack_number(packer, (uint64_t)names->read_at, 8);
			pack_bytes(packer, names->verifier, sizeof(names->verifier));
			return false;
		}
		pack_name(packer, &name);
	}
	return true;
}

/* If the names change between two steps, they get no end record, and the reader discards them. */
static void
save_names(struct snapshot_writer *writer, const struct pending_dir *dir)
{
	struct names_cursor cursor = { .include_unlisted = true };
	nfs_fh3 handle = handle_view(&dir->handle);
	uint64_t serial = 0;
	int64_t seen_at = 0;

	for (bool more = true; more && !*writer->stop; pack_flush_if_full(&writer->packer)) {
		struct locked_inode locked = icache_lock(dir->export, &handle);
		const struct meta_inode *inode = locked.inode;
		const struct names *names = inode_names(inode);

		if (names != NULL && serial == 0) {
			serial = names->serial;
			seen_at = inode->seen_at;
			pack_names_header(&writer->packer, inode);
		}
		more = names != NULL && names->serial == serial && inode->seen_at == seen_at &&
		       pack_some_names(&writer->packer, names, &cursor);
		icache_unlock(&locked);
	}
}

static void
pack_bucket(struct snapshot_writer *writer, struct hashtable_item *item)
{
	for (; item != NULL; item = item->next) {
		struct meta_inode *inode = (struct meta_inode *)item;
		struct meta_export *export = writer->cache->exports[inode->export_index];

		if (inode_was_dropped(inode))
			continue;
		/* The next run has no estimate of the NAS's clock, so save the best known age. */
		inode_update_age(inode, export->clock, writer->begun_at);
		pack_acl(writer, inode);
		pack_inode(&writer->packer, &export->users, inode);
		if (inode_names(inode) != NULL)
			queue_dir(writer, inode);
	}
}

static void
save_shard(struct snapshot_writer *writer, struct icache_shard *shard)
{
	bool more = true;

	for (size_t bucket = 0; more && !*writer->stop && !writer->packer.failed;) {
		size_t end = bucket + BUCKETS_PER_LOCK;

		pthread_mutex_lock(&shard->lock);
		for (; bucket < MIN(end, shard->inodes.bucket_count); bucket++)
			pack_bucket(writer, shard->inodes.buckets[bucket]);
		more = bucket < shard->inodes.bucket_count;
		pthread_mutex_unlock(&shard->lock);
		pack_flush_if_full(&writer->packer);
		while (writer->pending_count > 0)
			save_names(writer, &writer->pending[--writer->pending_count]);
	}
}

bool
snapshot_write(struct metacache *cache, FILE *file, int64_t begun_at, const atomic_bool *stop)
{
	struct snapshot_writer writer = {
		.cache = cache, .packer.file = file, .stop = stop, .begun_at = begun_at
	};

	pack_header(&writer.packer, SNAPSHOT_MAGIC, begun_at);
	pack_exports(&writer.packer, cache);
	for (size_t i = 0; i < cache->export_count; i++)
		users_begin_saving(&cache->exports[i]->users);
	for (size_t i = 0; i < ICACHE_SHARDS; i++)
		save_shard(&writer, &cache->shards[i]);
	free(writer.pending);
	return pack_finish(&writer.packer);
}

struct seal_writer {
	struct packer packer;
	const struct meta_export *export;
};

static void
pack_dir(void *context, const struct meta_dir *dir)
{
	struct seal_writer *writer = context;
	struct packer *packer = &writer->packer;

	pack_number(packer, SAVED_DIR, 1);
	pack_number(packer, writer->export->index, 1);
	pack_number(packer, dir->key, 8);
	pack_number(packer, dir->parent != NULL ? dir->parent->key : 0, 8);
	pack_bytes(packer, dir->name, dir->name != NULL ? strlen(dir->name) : 0);
	pack_number(packer, (uint64_t)dir->refreshed_at, 8);
	pack_number(packer, (uint64_t)dir->dropped_at, 8);
	pack_number(packer, (uint64_t)dir->policy->ttl, 8);
	pack_number(packer, (uint64_t)dir->policy->dir_ttl, 8);
	pack_flush_if_full(packer);
}

static void
pack_users(struct packer *packer, struct meta_export *export)
{
	for (uint16_t number = 1; number <= USERS_MAX; number++) {
		struct meta_user user;

		if (!users_get_saved(&export->users, number, &user))
			continue;
		pack_number(packer, SAVED_USER, 1);
		pack_number(packer, export->index, 1);
		pack_number(packer, number, 2);
		pack_number(packer, user.anonymous, 1);
		pack_number(packer, user.uid, 4);
		pack_number(packer, user.gid, 4);
		pack_number(packer, user.group_count, 1);
		for (uint32_t i = 0; i < user.group_count; i++)
			pack_number(packer, user.groups[i], 4);
		pack_flush_if_full(packer);
	}
}

static void
pack_acl_unsupported(struct packer *packer, struct meta_export *export)
{
	struct rpc_status status;
	int64_t at = acl_unsupported_get(&export->acl_unsupported, &status);

	if (at == 0)
		return;
	pack_number(packer, SAVED_ACL_UNSUPPORTED, 1);
	pack_number(packer, export->index, 1);
	pack_number(packer, (uint64_t)at, 8);
	pack_number(packer, status.result, 1);
	pack_number(packer, status.low, 4);
	pack_number(packer, status.high, 4);
}

bool
snapshot_write_seal(struct metacache *cache, FILE *file, int64_t begun_at, int64_t now)
{
	struct seal_writer writer = { .packer.file = file };
	struct packer *packer = &writer.packer;

	pack_header(packer, SNAPSHOT_SEAL_MAGIC, begun_at);
	pack_number(packer, (uint64_t)now, 8);
	pack_exports(packer, cache);
	for (size_t i = 0; i < ICACHE_SHARDS * ICACHE_TRACKERS; i++) {
		if (cache->shards[i / ICACHE_TRACKERS].trackers[i % ICACHE_TRACKERS].changed_at >=
		    begun_at) {
			pack_number(packer, SAVED_CHANGED, 1);
			pack_number(packer, i, 2);
		}
	}
	for (size_t i = 0; i < cache->export_count; i++) {
		writer.export = cache->exports[i];
		pack_users(packer, cache->exports[i]);
		pack_acl_unsupported(packer, cache->exports[i]);
		dirtree_visit(&cache->exports[i]->tree, pack_dir, &writer);
	}
	return pack_finish(packer);
}
