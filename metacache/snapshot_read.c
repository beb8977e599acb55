/*
 * Loads the seal and the snapshot. Workers use the cache meanwhile, and what they have cached or
 * changed takes precedence over the saved state. One thread at a time may use a reader.
 */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/icache.h"
#include "metacache/pack.h"
#include "metacache/snapshot.h"
#include "metacache/snapshot_format.h"
#include "nfs/shape.h"

#define DAMAGED "it is damaged"

/* A saved_export maps an export of the saved run to this run. */
struct saved_export {
	struct meta_export *export; /* NULL if it is gone, or has another root now */
	uint16_t *user_numbers;     /* indexed by the saved number */
};

struct held_dir {
	struct dirtree *tree;
	struct meta_dir *dir;
};

struct snapshot_reader {
	struct metacache *cache;
	struct unpacker unpacker;
	uint32_t format;
	int64_t started_at;
	int64_t sealed_begun_at; /* `begun_at` of the seal; 0 if there is no matching seal */
	bool changed[ICACHE_SHARDS * ICACHE_TRACKERS];
	struct saved_export exports[UINT8_MAX + 1];
	struct held_dir *dirs; /* references that keep the tree until its inodes are loaded */
	size_t dir_count, dir_capacity;
	struct cached_acl *acls[SAVED_ACL_NUMBERS]; /* references, by the saved numbers */

	/*
	 * These describe the directory whose names are being read. The names are charged as
	 * probationary until end_names() attaches them.
	 */
	struct names *names;
	struct meta_export *names_export;
	struct handle names_handle;
	int64_t names_seen_at;
};

struct snapshot_reader *
snapshot_reader_new(struct metacache *cache, int64_t now)
{
	struct snapshot_reader *reader = calloc(1, sizeof(*reader));

	if (reader != NULL) {
		reader->cache = cache;
		reader->started_at = now;
	}
	return reader;
}

static struct mem_owner
probationary_owner(const struct snapshot_reader *reader)
{
	return (struct mem_owner){ &reader->cache->account, true };
}

static void
drop_names(struct snapshot_reader *reader)
{
	names_free(reader->names, probationary_owner(reader));
	reader->names = NULL;
}

void
snapshot_reader_free(struct snapshot_reader *reader)
{
	drop_names(reader);
	for (size_t i = 0; i < reader->dir_count; i++)
		dirtree_release(reader->dirs[i].tree, reader->dirs[i].dir);
	for (size_t i = 0; i <= UINT8_MAX; i++)
		free(reader->exports[i].user_numbers);
	for (size_t i = 0; i < SAVED_ACL_NUMBERS; i++)
		acl_cache_release(&reader->cache->acls, reader->acls[i]);
	free(reader->dirs);
	free(reader);
}

static uint64_t
read_number(struct snapshot_reader *reader, size_t bytes)
{
	return unpack_number(&reader->unpacker, bytes);
}

static uint32_t
read_word(struct snapshot_reader *reader)
{
	return (uint32_t)read_number(reader, 4);
}

/* Rejects times so large that arithmetic on them could overflow. */
static int64_t
read_time(struct snapshot_reader *reader)
{
	uint64_t time = read_number(reader, 8);

	reader->unpacker.failed |= time > INT64_MAX / 2;
	return reader->unpacker.failed ? 0 : (int64_t)time;
}

static nfs_fh3
read_handle(struct snapshot_reader *reader)
{
	size_t size;
	char *data = unpack_bytes(&reader->unpacker, NFS3_FHSIZE, &size);

	return (nfs_fh3){ { (u_int)size, data } };
}

static struct saved_export *
read_export_ref(struct snapshot_reader *reader)
{
	return &reader->exports[read_number(reader, 1)];
}

static const char *
read_header(struct snapshot_reader *reader, FILE *file, uint64_t magic, int64_t *begun_at)
{
	reader->unpacker = (struct unpacker){ .file = file };
	if (!unpack_more(&reader->unpacker) || read_number(reader, 8) != magic)
		return DAMAGED;
	reader->format = read_word(reader);
	if (reader->format > SNAPSHOT_FORMAT)
		return "its format is that of a later release";
	if (reader->format < SNAPSHOT_OLDEST_FORMAT)
		return "its format is too old";
	*begun_at = read_time(reader);
	return NULL;
}

static void
read_export(struct snapshot_reader *reader)
{
	struct saved_export *found = read_export_ref(reader);
	uint32_t id = read_word(reader);
	uint64_t root_key = read_number(reader, 8);

	found->export = NULL;
	for (size_t i = 0; i < reader->cache->export_count; i++) {
		struct meta_export *export = reader->cache->exports[i];

		if (export->id == id && root_key != 0 && export->root_key == root_key)
			found->export = export;
	}
}

static void
read_user(struct snapshot_reader *reader)
{
	struct saved_export *saved = read_export_ref(reader);
	uint16_t old = (uint16_t)read_number(reader, 2);
	struct meta_user user = { .anonymous = (uint32_t)read_number(reader, 1) };

	user.uid = read_word(reader);
	user.gid = read_word(reader);
	user.group_count = (uint32_t)read_number(reader, 1);
	reader->unpacker.failed |= user.group_count > CREDENTIAL_MAX_GROUPS;
	for (uint32_t i = 0; i < user.group_count && !reader->unpacker.failed; i++)
		user.groups[i] = read_word(reader);
	if (saved->export == NULL || reader->unpacker.failed)
		return;
	if (saved->user_numbers == NULL)
		saved->user_numbers = calloc(UINT16_MAX + 1, sizeof(*saved->user_numbers));
	if (saved->user_numbers != NULL)
		saved->user_numbers[old] =
			users_add(&saved->export->users, &user, reader->started_at);
}

static void
hold_dir(struct snapshot_reader *reader, struct dirtree *tree, struct meta_dir *dir)
{
	if (reader->dir_count == reader->dir_capacity) {
		size_t capacity = 2 * reader->dir_capacity + 64;
		struct held_dir *dirs = reallocarray(reader->dirs, capacity, sizeof(*dirs));

		if (dirs == NULL) {
			dirtree_release(tree, dir);
			return;
		}
		reader->dirs = dirs;
		reader->dir_capacity = capacity;
	}
	reader->dirs[reader->dir_count++] = (struct held_dir){ tree, dir };
}

static void
read_dir(struct snapshot_reader *reader)
{
	struct meta_export *export = read_export_ref(reader)->export;
	uint64_t key = read_number(reader, 8), parent_key = read_number(reader, 8);
	size_t size;
	const char *name = unpack_bytes(&reader->unpacker, WIRE_MAX_STRING, &size);
	int64_t refreshed_at = read_time(reader), dropped_at = read_time(reader);
	int64_t ttl = (int64_t)read_number(reader, 8), dir_ttl = (int64_t)read_number(reader, 8);
	struct meta_dir *parent, *dir;

	if (export == NULL || reader->unpacker.failed ||
	    !mem_account_can_protect(&reader->cache->account))
		return;
	parent = dirtree_find(&export->tree, parent_key);
	dir = parent != NULL ? dirtree_attach(&export->tree, key, parent, name, size, 0)
			     : dirtree_find(&export->tree, key);
	dirtree_release(&export->tree, parent);
	if (dir != NULL) {
		/* Attributes that aged under the old settings must not gain a longer TTL. */
		bool laxer = dir->policy->ttl > ttl || dir->policy->dir_ttl > dir_ttl;

		dir->refreshed_at = laxer ? reader->started_at : refreshed_at;
		dir->dropped_at = dropped_at;
		hold_dir(reader, &export->tree, dir);
	}
}

static void
read_acl_unsupported(struct snapshot_reader *reader)
{
	struct meta_export *export = read_export_ref(reader)->export;
	int64_t at = read_time(reader);
	struct reply reply = { .rpc.result = (enum rpc_result)read_number(reader, 1) };

	reply.rpc.low = read_word(reader);
	reply.rpc.high = read_word(reader);
	reader->unpacker.failed |= !reply_lacks_acls(&reply, &procs[PROC_GETACL]);
	if (export != NULL && !reader->unpacker.failed)
		acl_unsupported_set(&export->acl_unsupported, reply.rpc, at);
}

const char *
snapshot_read_seal(struct snapshot_reader *reader, FILE *file)
{
	struct unpacker *unpacker = &reader->unpacker;
	int64_t begun_at = 0;
	const char *errmsg = read_header(reader, file, SNAPSHOT_SEAL_MAGIC, &begun_at);

	if (errmsg == NULL && read_time(reader) > reader->started_at)
		errmsg = "its timestamp is in the future; the system clock has gone back";
	while (errmsg == NULL && unpack_more(unpacker)) {
		uint64_t kind = read_number(reader, 1);

		if (kind == SAVED_EXPORT)
			read_export(reader);
		else if (kind == SAVED_CHANGED)
			reader->changed[read_number(reader, 2) % sizeof(reader->changed)] = true;
		else if (kind == SAVED_USER)
			read_user(reader);
		else if (kind == SAVED_DIR)
			read_dir(reader);
		else if (kind == SAVED_ACL_UNSUPPORTED)
			read_acl_unsupported(reader);
		else
			unpacker->failed = true;
	}
	unpack_finish(unpacker);
	if (errmsg == NULL && unpacker->failed)
		errmsg = DAMAGED;
	reader->sealed_begun_at = errmsg == NULL ? begun_at : 0;
	return errmsg;
}

static fattr3
read_attributes(struct snapshot_reader *reader)
{
	fattr3 found = { 0 };

#define READ_FIELD(field, bytes) found.field = (__typeof__(found.field))read_number(reader, bytes);
	SAVED_ATTRIBUTES(READ_FIELD)
	return found;
}

/* Reads an inode's access entries, and discards them if `inode` is NULL. */
static void
read_access_entries(struct snapshot_reader *reader, const struct saved_export *saved,
		    struct meta_inode *inode)
{
	for (uint64_t count = read_number(reader, 1); count > 0; count--) {
		struct access_entry access = { .at = read_word(reader) };
		uint16_t user = (uint16_t)read_number(reader, 2);

		access.asked = read_number(reader, 1) & 0x3f;
		access.allowed = read_number(reader, 1) & 0x3f;
		access.perms = read_number(reader, 1) & 0x1f;
		if (inode != NULL && saved->user_numbers != NULL && !reader->unpacker.failed) {
			access.user = saved->user_numbers[user];
			inode_set_access(inode, &reader->cache->account, access);
		}
	}
}

/* Returns true if neither the seal nor this run knows of a change since the snapshot was begun. */
static bool
is_unchanged(const struct snapshot_reader *reader, const struct locked_inode *locked)
{
	size_t shard = (size_t)(locked->shard - reader->cache->shards);

	return icache_unchanged_since(locked, reader->started_at) &&
	       !reader->changed[shard * ICACHE_TRACKERS +
				(size_t)(locked->tracker - locked->shard->trackers)];
}

static struct cached_acl **
read_acl_ref(struct snapshot_reader *reader)
{
	return &reader->acls[read_number(reader, 2) % SAVED_ACL_NUMBERS];
}

static void
read_acl(struct snapshot_reader *reader)
{
	struct acl_cache *acls = &reader->cache->acls;
	struct cached_acl **held = read_acl_ref(reader);
	struct acl_value acl = { .status = (nfsstat3)read_word(reader) };
	size_t size, covered;

	acl.mask = (uint32_t)read_number(reader, 1);
	acl.lists.data = unpack_bytes(&reader->unpacker, ACL_CACHE_MAX_SIZE, &size);
	acl.lists.size = (uint32_t)(covered = size);
	reader->unpacker.failed |= (acl.status != NFS3_OK && acl.status != NFS3ERR_NOTSUPP) ||
				   !acl_mask_is_whole(acl.mask) ||
				   !shape_check("LL", acl.lists.data, &covered) || covered != size;
	acl_cache_release(acls, *held);
	*held = reader->unpacker.failed ? NULL : acl_cache_add(acls, &acl);
}

static void
read_inode(struct snapshot_reader *reader)
{
	const struct saved_export *saved = read_export_ref(reader);
	nfs_fh3 handle = read_handle(reader);
	uint64_t dir_key = read_number(reader, 8), flags = read_number(reader, 1);
	struct cached_acl *acl = (flags & SAVED_FLAG_HAS_ACL) != 0 ? *read_acl_ref(reader) : NULL;
	int64_t checked_at = read_time(reader), seen_at = read_time(reader);
	int64_t reached_at = reader->format >= 3 ? read_time(reader) : 0;
	fattr3 attributes = read_attributes(reader);
	size_t size;
	const char *target = unpack_bytes(&reader->unpacker, WIRE_MAX_STRING + 1, &size);
	struct dir_location where = { 0 };
	struct meta_inode *sealed_inode = NULL;
	struct locked_inode locked;

	reader->unpacker.failed |= size > 0 && target[size - 1] != '\0';
	if (saved->export == NULL || reader->unpacker.failed ||
	    !mem_account_can_protect(&reader->cache->account)) {
		read_access_entries(reader, saved, NULL);
		return;
	}
	if (reader->sealed_begun_at != 0)
		where.parent = dirtree_find(&saved->export->tree, dir_key);
	locked = icache_lock(saved->export, &handle);
	if (locked.inode == NULL && is_unchanged(reader, &locked) &&
	    icache_create(&locked, &attributes,
			  where.parent != NULL && attributes.type != NF3DIR ? &where : NULL,
			  checked_at, reader->started_at)) {
		locked.inode->seen_at = seen_at;
		/* Format 2 lacks this. Its writer took the ctime for a time on our own clock. */
		if (reached_at == 0)
			reached_at = MIN(seen_at, nfstime_nanoseconds(attributes.ctime));
		locked.inode->ctime_reached_at = MIN(reached_at, reader->started_at);
		if ((flags & SAVED_FLAG_DIR_CHANGED) != 0 &&
		    checked_at >= locked.inode->dir->changed_at)
			locked.inode->dir->changed_at = checked_at + 1;
		/* Only the directory from the seal shows whether a refresh covered the inode. */
		locked.inode->needs_revalidation =
			(flags & SAVED_FLAG_NEEDS_REVALIDATION) != 0 || where.parent == NULL;
		sealed_inode = where.parent != NULL ? locked.inode : NULL;
		if (sealed_inode != NULL)
			icache_set_acl(&locked, acl_cache_hold(&reader->cache->acls, acl));
		if (size > 0)
			inode_set_symlink_target(locked.inode, locked.account, target);
	}
	read_access_entries(reader, saved, sealed_inode);
	icache_unlock(&locked);
	dirtree_release(&saved->export->tree, where.parent);
}

static void
begin_names(struct snapshot_reader *reader)
{
	nfs_fh3 handle;

	drop_names(reader);
	reader->names_export = read_export_ref(reader)->export;
	handle = read_handle(reader);
	handle_set(&reader->names_handle, &handle);
	reader->names_seen_at = read_time(reader);
	if (reader->names_export != NULL)
		reader->names = names_new(probationary_owner(reader));
}

static void
read_name(struct snapshot_reader *reader)
{
	uint64_t kind = read_number(reader, 1);
	struct name_entry name = { .kind = (enum name_kind)kind };

	name.text = unpack_bytes(&reader->unpacker, NAMES_MAX_SIZE, &name.size);
	name.handle = read_handle(reader);
	name.fileid = read_number(reader, 8);
	name.cookie = read_number(reader, 8);
	reader->unpacker.failed |= kind > NAME_ABSENT;
	/* Added names keep their cookies, because a client may hold one across the restart. */
	if (reader->names != NULL &&
	    (reader->unpacker.failed ||
	     (kind == NAME_ADDED &&
	      !names_skip_to(reader->names, probationary_owner(reader), name.cookie)) ||
	     !names_add(reader->names, probationary_owner(reader), &name)))
		drop_names(reader);
}

static void
end_names(struct snapshot_reader *reader)
{
	nfs_fh3 handle = handle_view(&reader->names_handle);
	struct names *names = reader->names;
	bool complete = read_number(reader, 1) != 0;
	int64_t unverified_since = read_time(reader);
	int64_t read_at = reader->format >= 3 ? read_time(reader) : 0;
	size_t size;
	const char *verifier = unpack_bytes(&reader->unpacker, NFS3_COOKIEVERFSIZE, &size);
	struct inode_extras *extras;
	struct locked_inode locked;

	/* Unverified names may hide a change, and only the seal knows of a later refresh. */
	if (names == NULL || reader->unpacker.failed ||
	    (unverified_since != 0 && reader->sealed_begun_at == 0)) {
		drop_names(reader);
		return;
	}
	names->complete = complete;
	names->unverified_since = unverified_since;
	memcpy(names->verifier, verifier, size);
	locked = icache_lock(reader->names_export, &handle);
	if (locked.inode != NULL && locked.inode->seen_at == reader->names_seen_at &&
	    is_unchanged(reader, &locked) &&
	    (extras = inode_get_extras(locked.inode, locked.account)) != NULL &&
	    extras->names == NULL &&
	    (locked.inode->probationary || mem_account_promote(locked.account, names->bytes))) {
		names->read_at = read_at != 0 ? read_at : locked.inode->checked_at;
		extras->names = names;
		reader->names = NULL;
	}
	icache_unlock(&locked);
	drop_names(reader);
}

static void
drop_everything(struct snapshot_reader *reader)
{
	struct metacache *cache = reader->cache;

	for (size_t i = 0; i < cache->export_count; i++)
		dirtree_mark(&cache->exports[i]->tree, cache->exports[i]->root_key, true,
			     reader->started_at);
	metacache_sweep(cache);
}

const char *
snapshot_read(struct snapshot_reader *reader, FILE *file, const atomic_bool *stop)
{
	static void (*const readers[])(struct snapshot_reader *) = {
		[SAVED_EXPORT] = read_export,  [SAVED_INODE] = read_inode,
		[SAVED_NAMES] = begin_names,   [SAVED_NAME] = read_name,
		[SAVED_NAMES_END] = end_names, [SAVED_ACL] = read_acl,
	};
	struct unpacker *unpacker = &reader->unpacker;
	int64_t begun_at = 0;
	const char *errmsg = read_header(reader, file, SNAPSHOT_MAGIC, &begun_at);

	if (begun_at != reader->sealed_begun_at)
		reader->sealed_begun_at = 0;
	while (errmsg == NULL && !*stop && unpack_more(unpacker)) {
		uint64_t kind = read_number(reader, 1);

		if (kind < sizeof(readers) / sizeof(readers[0]) && readers[kind] != NULL)
			readers[kind](reader);
		else
			unpacker->failed = true;
	}
	unpack_finish(unpacker);
	if (errmsg == NULL && unpacker->failed) {
		drop_everything(reader);
		errmsg = DAMAGED;
	}
	return errmsg;
}
