#include "proxy/router/subtree_map.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/lib/memory.h"
#include "proxy/state/mounted_paths.h"

#define WAYS 4
#define LOCK_COUNT 64
#define NAME_TABLE_SIZE 4096

struct subtree_entry {
	uint64_t key;
	struct path_digest digest;
};

/* This holds the last component of a directory's path, for subtree_map_path(). */
struct subtree_name {
	struct path_digest digest;
	char text[];
};

struct subtree_map {
	const struct export *export;
	struct meta_export *cache;
	size_t set_count;
	struct subtree_entry (*sets)[WAYS]; /* each set is in LRU order, newest first */
	struct subtree_name *names[NAME_TABLE_SIZE];
	pthread_mutex_t locks[LOCK_COUNT], names_lock;
};

struct subtree_map *
subtree_map_new(const struct export *export, struct meta_export *cache, size_t size)
{
	struct subtree_map *map = NEW(struct subtree_map);

	map->export = export;
	map->cache = cache;
	map->set_count = size / WAYS;
	map->sets = must(calloc(map->set_count, sizeof(*map->sets)));
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_init(&map->locks[i], NULL);
	pthread_mutex_init(&map->names_lock, NULL);
	return map;
}

void
subtree_map_free(struct subtree_map *map)
{
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_destroy(&map->locks[i]);
	pthread_mutex_destroy(&map->names_lock);
	for (size_t i = 0; i < NAME_TABLE_SIZE; i++)
		free(map->names[i]);
	free(map->sets);
	free(map);
}

/*
 * Looks `entry` up by its key, or stores it if `store` is set. Either way it moves to the front of
 * its set. Returns whether the key was there.
 */
static bool
lookup_or_store(struct subtree_map *map, struct subtree_entry *entry, bool store)
{
	size_t set_index = entry->key % map->set_count, way = 0;
	struct subtree_entry *set = map->sets[set_index];
	bool found;

	pthread_mutex_lock(&map->locks[set_index % LOCK_COUNT]);
	while (way < WAYS - 1 && set[way].key != entry->key)
		way++;
	found = set[way].key == entry->key;
	if (found && !store)
		*entry = set[way];
	if (found || store) {
		memmove(set + 1, set, way * sizeof(*set));
		set[0] = *entry;
	}
	pthread_mutex_unlock(&map->locks[set_index % LOCK_COUNT]);
	return found;
}

static bool
find_mounted(const struct export *export, struct subtree_entry *entry)
{
	struct mounted_path mounted;

	if (export->mounts == NULL || !mounted_paths_find_key(export->mounts, entry->key, &mounted))
		return false;
	entry->digest = path_digest_of_path(mounted.real_path);
	return true;
}

struct subtree_id
subtree_map_find(struct subtree_map *map, const nfs_fh3 *handle)
{
	const struct export *export = map->export;
	struct subtree_entry entry = { handle_hash(handle), PATH_DIGEST_UNKNOWN };
	struct subtree_id subtree = { PATH_DIGEST_UNKNOWN, 0 };

	if (map->cache != NULL)
		metacache_locate(map->cache, handle, &subtree.digest, &subtree.dir_key);
	if (path_digest_is_known(subtree.digest))
		return subtree;
	if (export->identified && !export_is_prefix(export) &&
	    handle_matches(&export->root.handle, handle))
		return (struct subtree_id){ 0 };
	if (!lookup_or_store(map, &entry, false) && !find_mounted(export, &entry)) {
		uint64_t key = subtree.dir_key != 0 ? subtree.dir_key : entry.key;

		memcpy(entry.digest.names + 1, &key, sizeof(key));
	}
	return (struct subtree_id){ entry.digest, 0 };
}

static struct subtree_name **
name_bucket(struct subtree_map *map, struct path_digest digest)
{
	return &map->names[XXH3_64bits(&digest, sizeof(digest)) % NAME_TABLE_SIZE];
}

/* On a collision the shallower directory wins, because more paths need its name. */
static void
store_name(struct subtree_map *map, struct path_digest digest, const char *text, size_t size)
{
	struct subtree_name **bucket = name_bucket(map, digest);

	pthread_mutex_lock(&map->names_lock);
	if (*bucket == NULL || path_digest_depth((*bucket)->digest) >= path_digest_depth(digest)) {
		*bucket = must(realloc(*bucket, sizeof(**bucket) + size + 1));
		(*bucket)->digest = digest;
		*(char *)mempcpy((*bucket)->text, text, size) = '\0';
	}
	pthread_mutex_unlock(&map->names_lock);
}

static void
learn_child(struct subtree_map *map, struct path_digest parent, const char *name, size_t size,
	    const nfs_fh3 *handle, post_op_attr *optional)
{
	const fattr3 *attributes = reply_optional_attributes(optional);
	struct subtree_entry entry = { handle_hash(handle), parent };

	if (attributes == NULL || size > NAME_MAX || (size <= 2 && strncmp(name, "..", size) == 0))
		return;
	if (attributes->type == NF3DIR) {
		entry.digest = path_digest_of_child(parent, name, size);
		if (!path_digest_equal(entry.digest, parent))
			store_name(map, entry.digest, name, size);
	}
	lookup_or_store(map, &entry, true);
}

void
subtree_map_learn(struct subtree_map *map, const struct call *call, struct reply *reply)
{
	bool is_listing = call->proc->id == NFS3_READDIRPLUS;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct path_digest parent;
	uint64_t dir_key;

	if ((!is_listing && call->proc->id != NFS3_LOOKUP && !proc_creates(call->proc)) ||
	    reply_status(reply) != NFS3_OK ||
	    (map->cache != NULL &&
	     metacache_locate(map->cache, &call->args.handle, &parent, &dir_key)))
		return;
	parent = subtree_map_find(map, &call->args.handle).digest;
	if (!is_listing) {
		struct reply_parts parts = reply_parts(reply, call->proc);
		const char *name = call->args.name.name;

		if (parts.child != NULL)
			learn_child(map, parent, name, strlen(name), parts.child,
				    parts.child_attributes);
		return;
	}
	listing_open(&cursor, &reply->results.listing, true);
	while (listing_next(&cursor, &entry))
		if (entry.handle.handle_follows)
			learn_child(map, parent, entry.name, entry.name_size,
				    &entry.handle.post_op_fh3_u.handle, &entry.attributes);
}

static bool
build_path(struct subtree_map *map, struct path_digest digest, char *path, size_t size)
{
	unsigned depth = 0;
	size_t used = 0;

	path[0] = '\0';
	pthread_mutex_lock(&map->names_lock);
	for (; depth < path_digest_depth(digest) && used < size; depth++) {
		struct path_digest ancestor = path_digest_truncate(digest, depth + 1);
		const struct subtree_name *name = *name_bucket(map, ancestor);

		if (name == NULL || !path_digest_equal(name->digest, ancestor))
			break;
		used += (size_t)snprintf(path + used, size - used, "/%s", name->text);
	}
	pthread_mutex_unlock(&map->names_lock);
	return depth == path_digest_depth(digest) && used < size;
}

bool
subtree_map_path(struct subtree_map *map, struct subtree_id subtree, char *path, size_t size)
{
	char *end = path;

	if (!path_digest_is_known(subtree.digest))
		return false;
	if (subtree.dir_key == 0 || !metacache_dir_path(map->cache, subtree.dir_key, path, size))
		return build_path(map, subtree.digest, path, size);
	for (unsigned depth = path_digest_depth(subtree.digest); depth > 0 && *end != '\0'; depth--)
		end += 1 + strcspn(end + 1, "/");
	*end = '\0';
	return true;
}
