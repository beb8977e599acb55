/* The cache as a whole, and the commands on it. */

#include "metacache/metacache.h"

#include <stdlib.h>
#include <string.h>

#include "metacache/store.h"

struct metacache *
metacache_new(uint64_t limit)
{
	struct metacache *cache = aligned_alloc(_Alignof(struct metacache), sizeof(*cache));

	if (cache == NULL)
		return NULL;
	memset(cache, 0, sizeof(*cache));
	cache->room.limit = limit;
	acls_init(&cache->acls, &cache->room);
	for (size_t i = 0; i < STORE_SHARDS; i++)
		pthread_mutex_init(&cache->shards[i].lock, NULL);
	return cache;
}

static void
free_volume(struct volume *volume)
{
	tree_clear(&volume->tree);
	users_clear(&volume->users);
	pthread_mutex_destroy(&volume->acl_refusal.lock);
	free(volume);
}

void
metacache_free(struct metacache *cache)
{
	for (struct shard *shard = cache->shards; shard < cache->shards + STORE_SHARDS; shard++) {
		for (size_t i = 0; i < shard->nodes.size; i++)
			while (shard->nodes.buckets[i] != NULL)
				store_remove(cache, shard, (struct node *)shard->nodes.buckets[i]);
		table_clear(&shard->nodes);
		pthread_mutex_destroy(&shard->lock);
	}
	for (size_t i = 0; i < cache->volume_count; i++)
		free_volume(cache->volumes[i]);
	acls_clear(&cache->acls);
	assert(cache->room.used == 0 && cache->room.resident == 0);
	free(cache);
}

struct metacache_stats
metacache_stats(const struct metacache *cache)
{
	return (struct metacache_stats){ cache->files, cache->room.used, cache->room.limit,
					 cache->crowded_at };
}

struct volume *
metacache_add_volume(struct metacache *cache, uint32_t id, struct nas_clock *clock,
		     struct policy policy, const struct subtree_rule *rules, size_t rule_count)
{
	struct volume *volume = calloc(1, sizeof(*volume));

	assert(cache->volume_count < STORE_MAX_VOLUMES);
	if (volume == NULL)
		return NULL;
	volume->cache = cache;
	volume->clock = clock;
	volume->id = id;
	volume->trust_limit = META_FOREVER;
	volume->number = (uint8_t)cache->volume_count;
	users_init(&volume->users, &cache->room);
	pthread_mutex_init(&volume->acl_refusal.lock, NULL);
	if (!tree_init(&volume->tree, &cache->room, policy, rules, rule_count)) {
		free_volume(volume);
		return NULL;
	}
	return cache->volumes[cache->volume_count++] = volume;
}

bool
metacache_set_rules(struct volume *volume, struct policy policy, const struct subtree_rule *rules,
		    size_t rule_count, int64_t now)
{
	return tree_set_rules(&volume->tree, policy, rules, rule_count, now);
}

void
metacache_set_limit(struct metacache *cache, uint64_t limit)
{
	cache->room.limit = limit;
}

void
metacache_set_root(struct volume *volume, const nfs_fh3 *root)
{
	if (volume->root_key == 0 && tree_set_root(&volume->tree, store_key(root)))
		volume->root_key = store_key(root);
}

void
metacache_replace_root(struct volume *volume, const nfs_fh3 *root, int64_t now)
{
	tree_mark(&volume->tree, volume->root_key, true, now);
	tree_unset_root(&volume->tree, now);
	volume->root_key = 0;
	metacache_set_root(volume, root);
}

void
metacache_set_mount_points(struct volume *volume, const struct mount_point *points, size_t count,
			   int64_t now)
{
	tree_set_mount_points(&volume->tree, points, count, now);
}

static void
mark(struct volume *volume, const nfs_fh3 *top, bool drop, int64_t now)
{
	struct spot spot = store_enter(volume, top);
	bool is_file = spot.node != NULL && spot.node->type != NF3DIR;

	if (is_file && drop)
		spot_forget(&spot, now);
	else if (is_file)
		spot_invalidate(&spot, now);
	else
		spot.guard->changed_at = now;
	store_leave(&spot);
	if (!is_file)
		tree_mark(&volume->tree, spot.key, drop, now);
}

void
metacache_recheck(struct volume *volume, const nfs_fh3 *object, int64_t now)
{
	struct spot spot = store_enter(volume, object);

	spot_doubt(&spot, now);
	store_leave(&spot);
}

void
metacache_revalidate(struct volume *volume, const nfs_fh3 *object, int64_t now)
{
	struct spot spot = store_enter(volume, object);

	spot_invalidate(&spot, now);
	store_leave(&spot);
}

/* What has left its directory waits in limbo, where a refresh of its new one finds it. */
void
metacache_moved(struct volume *volume, const nfs_fh3 *object, uint64_t directory, int64_t now)
{
	struct tree *tree = &volume->tree;
	struct spot spot = store_enter(volume, object);

	if (spot.node == NULL || spot.node->type == NF3DIR)
		tree_note_move(tree, spot.key, directory, now);
	else if (spot.node->place->key != 0 && spot.node->place->key != directory)
		spot_relocate(&spot, &(struct whereabouts){ .parent = &tree->limbo }, false, now);
	spot_invalidate(&spot, now);
	store_leave(&spot);
}

void
metacache_limit_trust(struct volume *volume, int64_t limit)
{
	volume->trust_limit = limit;
}

void
metacache_refresh(struct volume *volume, const nfs_fh3 *top, int64_t now)
{
	mark(volume, top, false, now);
}

void
metacache_refresh_files(struct volume *volume, const nfs_fh3 *directory, int64_t now)
{
	tree_mark_files(&volume->tree, store_key(directory), now);
}

void
metacache_refresh_all(struct volume *volume, int64_t now)
{
	tree_mark(&volume->tree, volume->root_key, false, now);
}

void
metacache_drop(struct volume *volume, const nfs_fh3 *top, int64_t now)
{
	mark(volume, top, true, now);
}

enum listing_state
metacache_listing_state(struct volume *volume, const nfs_fh3 *directory, int64_t now)
{
	struct spot spot = store_enter(volume, directory);
	const struct names *names = spot_names(&spot, now);
	enum listing_state state = LISTING_PARTIAL;

	if (spot.node != NULL) {
		if (!spot.node->place->policy->cache)
			state = LISTING_UNCACHED;
		else if (spot.node->place->policy->ttl == 0)
			state = LISTING_NO_TTL;
		else if (names != NULL && names->whole)
			state = LISTING_WHOLE;
		else if (names == NULL || !names->full)
			state = spot.node->extras != NULL && spot.node->extras->came_too_soon
					? LISTING_TOO_YOUNG
					: LISTING_PARTIAL;
	}
	store_leave(&spot);
	return state;
}

uint64_t
metacache_nas_cookie(uint64_t cookie)
{
	return names_nas_cookie(cookie);
}
