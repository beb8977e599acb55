/* Tells the other stages what is known of a file or a directory. */

#include <string.h>

#include "metacache/evict.h"

/* Calls on the same shard wait meanwhile. */
#define MAX_SEARCHED 2048

void
metacache_view(struct volume *volume, const nfs_fh3 *file, const struct credential *caller,
	       int64_t at, struct file_view *view)
{
	uint16_t user = NO_USER;
	const struct policy *policy;
	const struct node *node;
	struct spot spot;

	spot = store_enter(volume, file);
	if (caller != NULL) {
		struct user reader = user_of(caller);

		user = users_find(&volume->users, &reader);
	}
	node = spot.node;
	policy = node != NULL ? node->place->policy : volume->tree.limbo.policy;
	*view = (struct file_view){ .cached =
					    policy->cache && (node == NULL || node->type == NF3REG),
				    .known = node != NULL,
				    .no_ttl = policy->ttl == 0,
				    .changing = spot.guard->changing > 0 };
	if (node != NULL && view->cached) {
		view->attributes = node_attributes(node);
		view->trusted = spot_trusted(&spot, at);
		view->checked_at = spot_checked_at(&spot);
		view->readable = grant_allows(
			node_grant(node, &volume->users, user, policy_answer_life(policy), at),
			DEED_READ);
		view->settled = spot_is_settled(&spot, at);
		view->margin = nas_clock_margin(volume->clock, node->ctime, at);
		view->rule = tree_rule_number(&volume->tree, policy);
		view->directory = node->place->key;
		view->lineage = place_lineage(node->place);
		if (caller != NULL)
			evict_note_use(&spot, at);
	}
	store_leave(&spot);
}

bool
metacache_find_directory(struct volume *volume, uint64_t key, struct handle *directory)
{
	struct spot spot = store_enter_directory(volume, key);
	bool found = spot.node != NULL && spot.node->type == NF3DIR;

	if (found) {
		nfs_fh3 handle = node_handle(spot.node);

		handle_set(directory, &handle);
	}
	store_leave(&spot);
	return found;
}

struct lineage
metacache_lineage(struct volume *volume, const nfs_fh3 *directory)
{
	struct place *place = tree_find(&volume->tree, store_key(directory));
	struct lineage lineage = LINEAGE_UNKNOWN;

	if (place != NULL) {
		lineage = place_lineage(place);
		place_release(&volume->tree, place);
	}
	return lineage;
}

bool
metacache_locate(struct volume *volume, const nfs_fh3 *handle, struct lineage *lineage,
		 uint64_t *directory)
{
	struct spot spot = store_enter(volume, handle);
	bool cached = spot.node != NULL && spot.node->place->policy->cache;

	if (spot.node != NULL) {
		*lineage = place_lineage(spot.node->place);
		*directory = spot.node->place->key;
	}
	store_leave(&spot);
	return cached;
}

bool
metacache_path(struct volume *volume, uint64_t directory, char *path, size_t size)
{
	return tree_path(&volume->tree, directory, path, size);
}

bool
metacache_name(struct volume *volume, uint64_t directory, const nfs_fh3 *file, char *name,
	       size_t size)
{
	struct spot spot = store_enter_directory(volume, directory);
	const struct names *names =
		spot.node != NULL && spot.node->extras != NULL ? spot.node->extras->names : NULL;
	struct names_cursor cursor = { .everything = true };
	struct name entry;
	bool found = false;

	for (unsigned i = 0; names != NULL && !found && i < MAX_SEARCHED; i++) {
		if (!names_next(names, &cursor, &entry))
			break;
		found = entry.size < size && handle_equal(&entry.handle, file);
	}
	if (found) {
		memcpy(name, entry.text, entry.size);
		name[entry.size] = '\0';
	}
	store_leave(&spot);
	return found;
}
