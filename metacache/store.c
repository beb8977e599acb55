#include "metacache/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Fewer names than this are soon listed again. */
#define SMALL_DIRECTORY 256

uint64_t
store_key(const nfs_fh3 *handle)
{
	return handle_hash(handle);
}

static uint64_t
key_of(const struct table_link *link)
{
	nfs_fh3 handle = node_handle((const struct node *)link);

	return store_key(&handle);
}

bool
node_was_dropped(const struct node *node)
{
	return node->checked_at < node->place->dropped_at;
}

void
store_remove(struct metacache *cache, struct shard *shard, struct node *node)
{
	table_remove(&shard->nodes, &node->link, key_of(&node->link));
	acls_release(&cache->acls, node_acl(node, &cache->acls));
	node_free_extras(node, &cache->room);
	place_release(&cache->volumes[node->volume]->tree, node->place);
	room_give(node_tenant(node, &cache->room), node_cost(node->handle_size));
	cache->files--;
	free(node);
}

/* The table takes the key's low bits, so the shard and guard take the high ones. */
static struct spot
lock_spot(struct volume *volume, uint64_t key)
{
	struct shard *shard = &volume->cache->shards[(key >> 56) % STORE_SHARDS];

	pthread_mutex_lock(&shard->lock);
	return (struct spot){ .volume = volume,
			      .room = &volume->cache->room,
			      .key = key,
			      .shard = shard,
			      .guard = &shard->guards[(key >> 48) % STORE_GUARDS] };
}

static void
remove_node(struct spot *spot)
{
	if (spot->node != NULL)
		store_remove(spot->volume->cache, spot->shard, spot->node);
	spot->node = NULL;
}

struct spot
store_enter(struct volume *volume, const nfs_fh3 *handle)
{
	struct spot spot = lock_spot(volume, store_key(handle));

	spot.handle = *handle;
	for (struct table_link *link = table_chain(&spot.shard->nodes, spot.key);
	     link != NULL && spot.node == NULL; link = link->next) {
		struct node *node = (struct node *)link;
		nfs_fh3 own = node_handle(node);

		if (node->volume == volume->number && handle_equal(&own, handle))
			spot.node = node;
	}
	if (spot.node != NULL && node_was_dropped(spot.node))
		remove_node(&spot);
	return spot;
}

struct spot
store_enter_directory(struct volume *volume, uint64_t key)
{
	struct spot spot = lock_spot(volume, key);

	for (struct table_link *link = table_chain(&spot.shard->nodes, key); link != NULL;
	     link = link->next)
		if (((struct node *)link)->volume == volume->number && key_of(link) == key)
			spot.node = (struct node *)link;
	return spot;
}

void
store_leave(struct spot *spot)
{
	pthread_mutex_unlock(&spot->shard->lock);
}

bool
spot_is_calm(const struct spot *spot, int64_t sent_at)
{
	return spot->guard->changing == 0 && spot->guard->changed_at < sent_at;
}

/* Returns a hold, or NULL. */
static struct place *
first_place(struct spot *spot, ftype3 type, const struct whereabouts *where, int64_t found_at)
{
	struct tree *tree = &spot->volume->tree;
	struct place *place = where != NULL ? where->parent : &tree->limbo;

	/* An uncached directory is kept for its place, as a rule may begin below it. */
	if (type != NF3DIR)
		return place->policy->cache ? place_hold(place) : NULL;
	if (where == NULL)
		return tree_settle(tree, spot->key, NULL, NULL, 0, found_at);
	return tree_settle(tree, spot->key, where->parent, where->name, where->size, found_at);
}

static struct node *
allocate(struct spot *spot)
{
	size_t size = spot->handle.data.data_len;
	struct tenant tenant = { spot->room, !room_has_vacancy(spot->room) };
	struct node *node;

	if (!room_take(tenant, node_cost(size)))
		return NULL;
	node = calloc(1, offsetof(struct node, handle) + size);
	if (node != NULL) {
		node->volume = spot->volume->number;
		node->guest = tenant.guest;
		node->handle_size = (uint8_t)size;
		memcpy(node->handle, spot->handle.data.data_val, size);
		if (table_insert(&spot->shard->nodes, &node->link, spot->key, key_of))
			return node;
	}
	free(node);
	room_give(tenant, node_cost(size));
	return NULL;
}

static bool
fits_a_node(const fattr3 *attributes)
{
	return attributes->type >= NF3REG && attributes->type <= NF3FIFO &&
	       (!type_is_device(attributes->type) || attributes->size == 0);
}

bool
spot_create(struct spot *spot, const fattr3 *attributes, const struct whereabouts *where,
	    int64_t sent_at, int64_t now)
{
	struct metacache *cache = spot->volume->cache;
	struct place *place = fits_a_node(attributes)
				      ? first_place(spot, attributes->type, where, sent_at)
				      : NULL;
	struct node *node;

	if (place == NULL)
		return false;
	node = allocate(spot);
	if (node == NULL) {
		place_release(&spot->volume->tree, place);
		cache->crowded_at = now;
		return false;
	}
	node->place = place;
	node_set_attributes(node, attributes);
	node->checked_at = sent_at;
	node->seen_at = node->stamped_by = now;
	node->used_at = (uint32_t)(now / META_SECOND);
	cache->files++;
	spot->node = node;
	return true;
}

void
spot_set_acl(struct spot *spot, struct kept_acl *kept)
{
	struct acls *acls = &spot->volume->cache->acls;
	struct node *node = spot->node;

	acls_release(acls, node_acl(node, acls));
	node->acl = NO_ACL;
	if (kept == NULL)
		return;
	if (kept->number == ACL_UNNUMBERED) {
		if (node_extras(node, spot->room) == NULL) {
			acls_release(acls, kept);
			return;
		}
		node->extras->acl = kept;
	}
	node->acl = kept->number;
}

const struct acl *
spot_acl(const struct spot *spot)
{
	const struct kept_acl *kept = node_acl(spot->node, &spot->volume->cache->acls);

	return kept != NULL ? &kept->acl : NULL;
}

void
spot_forget_answers(struct spot *spot)
{
	node_forget_answers(spot->node, spot->room);
	spot_set_acl(spot, NULL);
}

void
spot_forget_contents(struct spot *spot, int64_t now)
{
	node_forget_contents(spot->node, spot->room, now);
	spot_set_acl(spot, NULL);
}

static bool
was_refreshed(const struct node *node)
{
	return node->checked_at < node->place->refreshed_at;
}

void
spot_relocate(struct spot *spot, const struct whereabouts *where, bool keeps_other_names,
	      int64_t found_at)
{
	struct tree *tree = &spot->volume->tree;
	struct node *node = spot->node;
	struct place *old = node->place, *place = where->parent;

	if (node->type == NF3DIR) {
		place_release(tree, tree_settle(tree, spot->key, place, where->name, where->size,
						found_at));
		return;
	}
	if (old == place || (keeps_other_names && node->torn))
		return;
	/* In limbo for want of any name, it has no other place that we know of. */
	if (keeps_other_names && old != &tree->limbo)
		place = tree_common_place(tree, old, place);
	node->torn = place == &tree->limbo;
	if (was_refreshed(node)) {
		node->unchecked = true;
		spot_forget_answers(spot);
	}
	node->place = place_hold(place);
	place_release(tree, old);
}

/* Gives up what can change while the version does not. On some NASes a directory's names can. */
static void
apply_refresh(struct spot *spot, int64_t now)
{
	spot_forget_answers(spot);
	node_forget_names(spot->node, spot->room, now);
}

void
spot_set_attributes(struct spot *spot, const fattr3 *attributes, int64_t sent_at, int64_t now)
{
	struct node *node = spot->node;

	if (nfstime_compare(attributes->ctime, node->ctime) != 0) {
		nas_clock_note_change(spot->volume->clock, attributes, node->checked_at, now);
		node->stamped_by = now;
	} else if (nfstime_compare(attributes->mtime, node->mtime) != 0) {
		if (attributes->mtime.seconds > attributes->ctime.seconds + 2)
			nas_clock_note_lagging_ctime(spot->volume->clock);
		node->stamped_by = now;
	} else if (nfstime_compare(attributes->atime, node->atime) > 0) {
		nas_clock_note_access(spot->volume->clock, attributes, now);
	}
	node_set_attributes(node, attributes);
	node->checked_at = sent_at;
	node_update_age(node, spot->volume->clock, now);
}

/*
 * Any name in a directory that is new to us, or has changed, may lead to another file by now, or
 * come to do so unseen until this version has settled.
 */
static void
note_unknown_change(const struct spot *spot, int64_t sent_at)
{
	const struct node *node = spot->node;

	if (node->type == NF3DIR)
		node->place->changed_at =
			MAX(sent_at, node->stamped_by + nas_clock_margin(spot->volume->clock,
									 node->ctime, sent_at));
}

/* Two calls that overlap may be carried out in either order. */
static bool
is_outdated(const struct node *node, const fattr3 *attributes, int64_t sent_at)
{
	return sent_at <= MAX(node->checked_at, node->seen_at) &&
	       nfstime_compare(attributes->ctime, node->ctime) <= 0;
}

bool
spot_observe(struct spot *spot, const fattr3 *attributes, const struct whereabouts *where,
	     int64_t sent_at, int64_t now)
{
	bool calm = spot_is_calm(spot, sent_at);
	struct node *node = spot->node;
	fattr3 known;

	nas_clock_sample(spot->volume->clock, attributes, now);
	if (node != NULL && calm && node->type != attributes->type)
		remove_node(spot);
	if (spot->node == NULL) {
		if (!calm || !spot_create(spot, attributes, where, sent_at, now))
			return false;
		node_update_age(spot->node, spot->volume->clock, now);
		note_unknown_change(spot, sent_at);
		return true;
	}

	known = node_attributes(node);
	if (!version_equal(&known, attributes)) {
		if (!calm || is_outdated(node, attributes, sent_at)) {
			/* The client may have been shown a later state than ours. */
			node->unchecked |= nfstime_compare(attributes->ctime, node->ctime) >= 0;
			return false;
		}
		spot_invalidate(spot, now);
	} else if (!calm || sent_at < node->place->refreshed_at) {
		return false;
	} else if (was_refreshed(node)) {
		apply_refresh(spot, now);
	}
	if (node->unchecked || sent_at > node->checked_at) {
		spot_set_attributes(spot, attributes, sent_at, now);
		node->unchecked = false;
	}
	if (!version_equal(&known, attributes))
		note_unknown_change(spot, sent_at);
	if (where != NULL)
		spot_relocate(spot, where, node->nlink > 1, sent_at);
	return true;
}

void
spot_doubt(struct spot *spot, int64_t now)
{
	spot->guard->changed_at = now;
	if (spot->node == NULL)
		return;
	spot_forget_answers(spot);
	spot->node->unchecked = true;
}

void
spot_invalidate(struct spot *spot, int64_t now)
{
	spot->guard->changed_at = now;
	if (spot->node == NULL)
		return;
	spot_forget_contents(spot, now);
	spot->node->unchecked = true;
	spot->node->seen_at = now;
}

void
spot_forget(struct spot *spot, int64_t now)
{
	spot->guard->changed_at = now;
	remove_node(spot);
}

void
node_update_age(struct node *node, struct nas_clock *clock, int64_t now)
{
	fattr3 attributes = node_attributes(node);
	int64_t age = nas_clock_age(clock, &attributes, now);

	if (age > 0)
		node->stamped_by = MIN(node->stamped_by, MAX(now - age, 1));
}

int64_t
spot_checked_at(const struct spot *spot)
{
	const struct node *node = spot->node;

	if (node == NULL || node->unchecked || spot->guard->changing > 0 || was_refreshed(node))
		return 0;
	return node->checked_at;
}

static bool
is_within_trust(const struct node *node, int64_t since_check)
{
	return since_check <
	       policy_trust(node->place->policy, node->type, node->checked_at - node->stamped_by);
}

bool
spot_trusted(const struct spot *spot, int64_t now)
{
	struct node *node = spot->node;
	int64_t since_check;

	if (spot_checked_at(spot) == 0 || !node->place->policy->cache)
		return false;
	/* Another thread's clock may be a moment ahead. */
	since_check = MAX(now - node->checked_at, 0);
	if (since_check >= MIN(spot->volume->trust_limit, node->place->policy->ttl))
		return false;
	if (is_within_trust(node, since_check))
		return true;
	node_update_age(node, spot->volume->clock, now);
	return is_within_trust(node, since_check);
}

static bool
names_have_expired(const struct names *names, const struct policy *policy, int64_t now)
{
	/* On some NASes a directory's times do not move when its names change. */
	if (MAX(now - names->read_at, 0) >= policy->ttl)
		return true;
	return names->doubted_at != 0 && names->listed < SMALL_DIRECTORY &&
	       MAX(now - names->doubted_at, 0) >= policy_directory_trust(policy);
}

struct names *
spot_names(struct spot *spot, int64_t now)
{
	struct node *node = spot->node;
	struct names *names = node != NULL && node->extras != NULL ? node->extras->names : NULL;

	if (names == NULL || !names_have_expired(names, node->place->policy, now))
		return names;
	node_forget_names(node, spot->room, now);
	return NULL;
}

bool
spot_is_settled(const struct spot *spot, int64_t read_at)
{
	struct node *node = spot->node;
	int64_t margin = nas_clock_margin(spot->volume->clock, node->ctime, read_at);

	if (read_at - node->stamped_by < margin)
		node_update_age(node, spot->volume->clock, read_at);
	return read_at - node->stamped_by >= margin;
}

bool
spot_may_keep_names(const struct spot *spot, int64_t read_at)
{
	/* Where no change is ever to show, a hidden one does no harm until a refresh. */
	return spot_is_settled(spot, read_at) ||
	       policy_directory_trust(spot->node->place->policy) == META_FOREVER;
}

bool
spot_may_keep_acl(const struct spot *spot, int64_t read_at)
{
	/* As for names. Where `ttl` is forever, no answer about permissions expires either. */
	return spot_is_settled(spot, read_at) || spot->node->place->policy->ttl == META_FOREVER;
}
