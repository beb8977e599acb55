/* Writes the snapshot and the seal. A lock is held only to copy a little into memory. */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/format.h"
#include "metacache/pack.h"
#include "metacache/snapshot.h"
#include "metacache/store.h"

#define BUCKETS_A_STEP 64
#define NAMES_A_STEP 512

/* A directory whose names are yet to be written. */
struct pending {
	struct volume *volume;
	struct handle handle;
};

struct saver {
	struct metacache *cache;
	struct packer packer;
	const atomic_bool *stop;
	int64_t begun_at;
	struct pending *pending;
	size_t pending_count, pending_room;
	uint64_t acl_serials[ACL_NUMBERS]; /* of what each number was last written for */
};

static void
pack_head(struct packer *packer, uint64_t magic, int64_t begun_at)
{
	pack_number(packer, magic, 8);
	pack_number(packer, FORMAT_VERSION, 4);
	pack_number(packer, (uint64_t)begun_at, 8);
}

static void
pack_volumes(struct packer *packer, const struct metacache *cache)
{
	for (size_t i = 0; i < cache->volume_count; i++) {
		pack_number(packer, SAVED_VOLUME, 1);
		pack_number(packer, i, 1);
		pack_number(packer, cache->volumes[i]->id, 4);
		pack_number(packer, cache->volumes[i]->root_key, 8);
	}
}

static void
pack_attributes(struct packer *packer, const fattr3 *attributes)
{
	const uint32_t words[] = { attributes->type,
				   attributes->mode,
				   attributes->nlink,
				   attributes->uid,
				   attributes->gid,
				   attributes->rdev.specdata1,
				   attributes->rdev.specdata2,
				   attributes->atime.seconds,
				   attributes->atime.nseconds,
				   attributes->mtime.seconds,
				   attributes->mtime.nseconds,
				   attributes->ctime.seconds,
				   attributes->ctime.nseconds };
	const uint64_t hypers[] = { attributes->size, attributes->used, attributes->fsid,
				    attributes->fileid };

	for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
		pack_number(packer, words[i], 4);
	for (size_t i = 0; i < sizeof(hypers) / sizeof(hypers[0]); i++)
		pack_number(packer, hypers[i], 8);
}

/* The seal names only the present owner of a number, so an earlier owner's grant is left out. */
static void
pack_grant(struct packer *packer, const struct users *users, struct grant grant)
{
	if (grant.at < users_since(users, grant.user))
		grant = (struct grant){ 0 };
	pack_number(packer, grant.at, 4);
	pack_number(packer, grant.user, 2);
	pack_number(packer, grant.asked, 1);
	pack_number(packer, grant.allowed, 1);
	pack_number(packer, grant.deeds, 1);
}

/* Ahead of a node that has it, unless its number was last written for the same ACL. */
static void
pack_acl(struct saver *saver, const struct node *node)
{
	const struct kept_acl *kept = node_acl(node, &saver->cache->acls);
	uint16_t number = node->acl;
	struct packer *packer = &saver->packer;

	if (number == NO_ACL || saver->acl_serials[number] == kept->serial)
		return;
	saver->acl_serials[number] = kept->serial;
	pack_number(packer, SAVED_ACL, 1);
	pack_number(packer, number, 2);
	pack_number(packer, kept->acl.status, 4);
	pack_number(packer, kept->acl.mask, 1);
	pack_bytes(packer, kept->acl.lists.data, kept->acl.lists.size);
}

static void
pack_node(struct packer *packer, const struct users *users, const struct node *node)
{
	const struct extras *extras = node->extras != NULL ? node->extras : &(struct extras){ 0 };
	fattr3 attributes = node_attributes(node);

	pack_number(packer, SAVED_NODE, 1);
	pack_number(packer, node->volume, 1);
	pack_bytes(packer, node->handle, node->handle_size);
	pack_number(packer, node->place->key, 8);
	pack_number(packer,
		    (node->unchecked ? NODE_FLAG_UNCHECKED : 0) |
			    (node->acl != NO_ACL ? NODE_FLAG_ACL : 0) |
			    (node->checked_at < node->place->changed_at
				     ? NODE_FLAG_DIRECTORY_CHANGED
				     : 0),
		    1);
	if (node->acl != NO_ACL)
		pack_number(packer, node->acl, 2);
	pack_number(packer, (uint64_t)node->checked_at, 8);
	pack_number(packer, (uint64_t)node->seen_at, 8);
	pack_number(packer, (uint64_t)node->stamped_by, 8);
	pack_attributes(packer, &attributes);
	pack_bytes(packer, extras->target, extras->target != NULL ? strlen(extras->target) + 1 : 0);
	pack_number(packer, 1 + extras->grant_count, 1);
	pack_grant(packer, users, node->grant);
	for (uint32_t i = 0; i < extras->grant_count; i++)
		pack_grant(packer, users, extras->grants[i]);
}

/* Without the memory, those names are left out. */
static void
remember_directory(struct saver *saver, const struct node *node)
{
	nfs_fh3 handle = node_handle(node);

	if (saver->pending_count == saver->pending_room) {
		size_t room = 2 * saver->pending_room + BUCKETS_A_STEP;
		struct pending *pending = reallocarray(saver->pending, room, sizeof(*pending));

		if (pending == NULL)
			return;
		saver->pending = pending;
		saver->pending_room = room;
	}
	saver->pending[saver->pending_count].volume = saver->cache->volumes[node->volume];
	handle_set(&saver->pending[saver->pending_count++].handle, &handle);
}

static void
pack_names_head(struct packer *packer, const struct node *node)
{
	pack_number(packer, SAVED_NAMES, 1);
	pack_number(packer, node->volume, 1);
	pack_bytes(packer, node->handle, node->handle_size);
	pack_number(packer, (uint64_t)node->seen_at, 8);
}

static void
pack_name(struct packer *packer, const struct name *name)
{
	pack_number(packer, SAVED_NAME, 1);
	pack_number(packer, name->kind, 1);
	pack_bytes(packer, name->text, name->size);
	pack_bytes(packer, name->handle.data.data_val, name->handle.data.data_len);
	pack_number(packer, name->fileid, 8);
	pack_number(packer, name->cookie, 8);
}

/* Returns whether there are more. */
static bool
pack_some_names(struct packer *packer, const struct names *names, struct names_cursor *cursor)
{
	struct name name;

	for (int i = 0; i < NAMES_A_STEP; i++) {
		if (!names_next(names, cursor, &name)) {
			pack_number(packer, SAVED_NAMES_END, 1);
			pack_number(packer, names->whole, 1);
			pack_number(packer, (uint64_t)names->doubted_at, 8);
			pack_number(packer, (uint64_t)names->read_at, 8);
			pack_bytes(packer, names->verifier, sizeof(names->verifier));
			return false;
		}
		pack_name(packer, &name);
	}
	return true;
}

/* Names that change on the way get no end record, and the reader leaves them out. */
static void
save_names(struct saver *saver, const struct pending *directory)
{
	struct names_cursor cursor = { .everything = true };
	nfs_fh3 handle = handle_view(&directory->handle);
	uint64_t serial = 0;
	int64_t seen_at = 0;

	for (bool more = true; more && !*saver->stop; pack_breathe(&saver->packer)) {
		struct spot spot = store_enter(directory->volume, &handle);
		const struct node *node = spot.node;
		const struct names *names =
			node != NULL && node->extras != NULL ? node->extras->names : NULL;

		if (names != NULL && serial == 0) {
			serial = names->serial;
			seen_at = node->seen_at;
			pack_names_head(&saver->packer, node);
		}
		more = names != NULL && names->serial == serial && node->seen_at == seen_at &&
		       pack_some_names(&saver->packer, names, &cursor);
		store_leave(&spot);
	}
}

static void
pack_bucket(struct saver *saver, struct table_link *link)
{
	for (; link != NULL; link = link->next) {
		struct node *node = (struct node *)link;

		if (node_was_dropped(node))
			continue;
		/* The next run knows nothing of the NAS's clock. */
		node_update_age(node, saver->cache->volumes[node->volume]->clock, saver->begun_at);
		pack_acl(saver, node);
		pack_node(&saver->packer, &saver->cache->volumes[node->volume]->users, node);
		if (node->extras != NULL && node->extras->names != NULL)
			remember_directory(saver, node);
	}
}

static void
save_shard(struct saver *saver, struct shard *shard)
{
	bool more = true;

	for (size_t bucket = 0; more && !*saver->stop && !saver->packer.failed;) {
		size_t end = bucket + BUCKETS_A_STEP;

		pthread_mutex_lock(&shard->lock);
		for (; bucket < MIN(end, shard->nodes.size); bucket++)
			pack_bucket(saver, shard->nodes.buckets[bucket]);
		more = bucket < shard->nodes.size;
		pthread_mutex_unlock(&shard->lock);
		pack_breathe(&saver->packer);
		while (saver->pending_count > 0)
			save_names(saver, &saver->pending[--saver->pending_count]);
	}
}

bool
snapshot_write(struct metacache *cache, FILE *file, int64_t begun_at, const atomic_bool *stop)
{
	struct saver saver = {
		.cache = cache, .packer.file = file, .stop = stop, .begun_at = begun_at
	};

	pack_head(&saver.packer, FORMAT_SNAPSHOT_MAGIC, begun_at);
	pack_volumes(&saver.packer, cache);
	for (size_t i = 0; i < cache->volume_count; i++)
		users_begin_saving(&cache->volumes[i]->users);
	for (size_t i = 0; i < STORE_SHARDS; i++)
		save_shard(&saver, &cache->shards[i]);
	free(saver.pending);
	return pack_finish(&saver.packer);
}

struct sealer {
	struct packer packer;
	const struct volume *volume;
};

static void
pack_place(void *context, const struct place *place)
{
	struct sealer *sealer = context;
	struct packer *packer = &sealer->packer;

	pack_number(packer, SAVED_PLACE, 1);
	pack_number(packer, sealer->volume->number, 1);
	pack_number(packer, place->key, 8);
	pack_number(packer, place->parent != NULL ? place->parent->key : 0, 8);
	pack_bytes(packer, place->name, place->name != NULL ? strlen(place->name) : 0);
	pack_number(packer, (uint64_t)place->refreshed_at, 8);
	pack_number(packer, (uint64_t)place->dropped_at, 8);
	pack_number(packer, (uint64_t)place->policy->ttl, 8);
	pack_number(packer, (uint64_t)place->policy->dir_ttl, 8);
	pack_breathe(packer);
}

static void
pack_users(struct packer *packer, struct volume *volume)
{
	for (uint16_t number = 1; number <= USERS_MAX; number++) {
		struct user user;

		if (!users_get_saved(&volume->users, number, &user))
			continue;
		pack_number(packer, SAVED_USER, 1);
		pack_number(packer, volume->number, 1);
		pack_number(packer, number, 2);
		pack_number(packer, user.anonymous, 1);
		pack_number(packer, user.uid, 4);
		pack_number(packer, user.gid, 4);
		pack_number(packer, user.group_count, 1);
		for (uint32_t i = 0; i < user.group_count; i++)
			pack_number(packer, user.groups[i], 4);
		pack_breathe(packer);
	}
}

static void
pack_acl_refusal(struct packer *packer, struct volume *volume)
{
	struct rpc_status status;
	int64_t at = acl_refusal_get(&volume->acl_refusal, &status);

	if (at == 0)
		return;
	pack_number(packer, SAVED_ACL_REFUSAL, 1);
	pack_number(packer, volume->number, 1);
	pack_number(packer, (uint64_t)at, 8);
	pack_number(packer, status.verdict, 1);
	pack_number(packer, status.low, 4);
	pack_number(packer, status.high, 4);
}

bool
seal_write(struct metacache *cache, FILE *file, int64_t begun_at, int64_t now)
{
	struct sealer sealer = { .packer.file = file };
	struct packer *packer = &sealer.packer;

	pack_head(packer, FORMAT_SEAL_MAGIC, begun_at);
	pack_number(packer, (uint64_t)now, 8);
	pack_volumes(packer, cache);
	for (size_t i = 0; i < STORE_SHARDS * STORE_GUARDS; i++) {
		if (cache->shards[i / STORE_GUARDS].guards[i % STORE_GUARDS].changed_at >=
		    begun_at) {
			pack_number(packer, SAVED_CHANGED, 1);
			pack_number(packer, i, 2);
		}
	}
	for (size_t i = 0; i < cache->volume_count; i++) {
		sealer.volume = cache->volumes[i];
		pack_users(packer, cache->volumes[i]);
		pack_acl_refusal(packer, cache->volumes[i]);
		tree_visit(&cache->volumes[i]->tree, pack_place, &sealer);
	}
	return pack_finish(packer);
}
