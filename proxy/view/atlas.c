#include "proxy/view/atlas.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/base/memory.h"
#include "proxy/state/mounted_paths.h"

#define WAYS 4
#define LOCKS 64
#define NAMES 4096
#define MAX_NAME 255

struct entry {
	uint64_t key;
	struct path_digest lineage;
};

/* The last name of a directory's path. */
struct name {
	struct path_digest lineage;
	char text[];
};

struct atlas {
	const struct export *export;
	struct meta_export *volume;
	size_t set_count;
	struct entry (*sets)[WAYS]; /* each with the latest first */
	struct name *names[NAMES];
	pthread_mutex_t locks[LOCKS], names_lock;
};

struct atlas *
atlas_new(const struct export *export, struct meta_export *volume, size_t size)
{
	struct atlas *atlas = NEW(struct atlas);

	atlas->export = export;
	atlas->volume = volume;
	atlas->set_count = size / WAYS;
	atlas->sets = must(calloc(atlas->set_count, sizeof(*atlas->sets)));
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_init(&atlas->locks[i], NULL);
	pthread_mutex_init(&atlas->names_lock, NULL);
	return atlas;
}

void
atlas_free(struct atlas *atlas)
{
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_destroy(&atlas->locks[i]);
	pthread_mutex_destroy(&atlas->names_lock);
	for (size_t i = 0; i < NAMES; i++)
		free(atlas->names[i]);
	free(atlas->sets);
	free(atlas);
}

/* Looks an entry up, or with `put` stores it. Either way it comes first in its set. */
static bool
touch(struct atlas *atlas, struct entry *entry, bool put)
{
	size_t number = entry->key % atlas->set_count, way = 0;
	struct entry *set = atlas->sets[number];
	bool found;

	pthread_mutex_lock(&atlas->locks[number % LOCKS]);
	while (way < WAYS - 1 && set[way].key != entry->key)
		way++;
	found = set[way].key == entry->key;
	if (found && !put)
		*entry = set[way];
	if (found || put) {
		memmove(set + 1, set, way * sizeof(*set));
		set[0] = *entry;
	}
	pthread_mutex_unlock(&atlas->locks[number % LOCKS]);
	return found;
}

struct locus
atlas_find(struct atlas *atlas, const nfs_fh3 *handle)
{
	const struct export *export = atlas->export;
	struct entry entry = { handle_hash(handle), PATH_DIGEST_UNKNOWN };
	struct locus locus = { PATH_DIGEST_UNKNOWN, 0 };

	if (atlas->volume != NULL)
		metacache_locate(atlas->volume, handle, &locus.lineage, &locus.directory);
	if (path_digest_is_known(locus.lineage))
		return locus;
	if (export->identified && handle_matches(&export->root.handle, handle))
		return (struct locus){ 0 };
	if (!touch(atlas, &entry, false) &&
	    !(export->mounts != NULL &&
	      mounted_paths_digest(export->mounts, handle, &entry.lineage))) {
		uint64_t key = locus.directory != 0 ? locus.directory : entry.key;

		memcpy(entry.lineage.names + 1, &key, sizeof(key));
	}
	return (struct locus){ entry.lineage, 0 };
}

static struct name **
name_slot(struct atlas *atlas, struct path_digest lineage)
{
	return &atlas->names[XXH3_64bits(&lineage, sizeof(lineage)) % NAMES];
}

static void
remember_name(struct atlas *atlas, struct path_digest lineage, const char *text, size_t size)
{
	struct name **slot = name_slot(atlas, lineage);

	pthread_mutex_lock(&atlas->names_lock);
	if (*slot == NULL || path_digest_depth((*slot)->lineage) >= path_digest_depth(lineage)) {
		*slot = must(realloc(*slot, sizeof(**slot) + size + 1));
		(*slot)->lineage = lineage;
		*(char *)mempcpy((*slot)->text, text, size) = '\0';
	}
	pthread_mutex_unlock(&atlas->names_lock);
}

static void
learn_child(struct atlas *atlas, struct path_digest parent, const char *name, size_t size,
	    const nfs_fh3 *handle, post_op_attr *optional)
{
	const fattr3 *attributes = reply_optional_attributes(optional);
	struct entry entry = { handle_hash(handle), parent };

	if (attributes == NULL || size > MAX_NAME || (size <= 2 && strncmp(name, "..", size) == 0))
		return;
	if (attributes->type == NF3DIR) {
		entry.lineage = path_digest_of_child(parent, name, size);
		if (!path_digest_equal(entry.lineage, parent))
			remember_name(atlas, entry.lineage, name, size);
	}
	touch(atlas, &entry, true);
}

void
atlas_learn(struct atlas *atlas, const struct call *call, struct reply *reply)
{
	bool lists = call->proc->id == NFS3_READDIRPLUS;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct path_digest parent;
	uint64_t directory;

	if ((!lists && call->proc->id != NFS3_LOOKUP && !proc_creates(call->proc)) ||
	    reply_status(reply) != NFS3_OK ||
	    (atlas->volume != NULL &&
	     metacache_locate(atlas->volume, &call->args.handle, &parent, &directory)))
		return;
	parent = atlas_find(atlas, &call->args.handle).lineage;
	if (!lists) {
		struct reply_parts parts = reply_parts(reply, call->proc);
		const char *name = call->args.name.name;

		if (parts.child != NULL)
			learn_child(atlas, parent, name, strlen(name), parts.child,
				    parts.child_attributes);
		return;
	}
	listing_open(&cursor, &reply->results.listing, true);
	while (listing_next(&cursor, &entry))
		if (entry.handle.handle_follows)
			learn_child(atlas, parent, entry.name, entry.name_size,
				    &entry.handle.post_op_fh3_u.handle, &entry.attributes);
}

static bool
recall_path(struct atlas *atlas, struct path_digest lineage, char *path, size_t size)
{
	unsigned depth = 0;
	size_t used = 0;

	path[0] = '\0';
	pthread_mutex_lock(&atlas->names_lock);
	for (; depth < path_digest_depth(lineage) && used < size; depth++) {
		struct path_digest ancestor = path_digest_truncate(lineage, depth + 1);
		const struct name *name = *name_slot(atlas, ancestor);

		if (name == NULL || !path_digest_equal(name->lineage, ancestor))
			break;
		used += (size_t)snprintf(path + used, size - used, "/%s", name->text);
	}
	pthread_mutex_unlock(&atlas->names_lock);
	return depth == path_digest_depth(lineage) && used < size;
}

bool
atlas_path(struct atlas *atlas, struct locus locus, char *path, size_t size)
{
	char *end = path;

	if (!path_digest_is_known(locus.lineage))
		return false;
	if (locus.directory == 0 || !metacache_dir_path(atlas->volume, locus.directory, path, size))
		return recall_path(atlas, locus.lineage, path, size);
	for (unsigned depth = path_digest_depth(locus.lineage); depth > 0 && *end != '\0'; depth--)
		end += 1 + strcspn(end + 1, "/");
	*end = '\0';
	return true;
}
