#include "proxy/tasks/symlink_walk.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "nfs/path.h"
#include "proxy/lib/memory.h"
#include "proxy/state/mounted_paths.h"

struct symlink_walk *
symlink_walk_new(const struct task_target *target, struct symlink_walk_dirs *known,
		 const char *path)
{
	struct symlink_walk *walk = NEW(struct symlink_walk);
	const char *slash = strrchr(path, '/');

	walk->target = target;
	walk->known = known;
	snprintf(walk->path, sizeof(walk->path), "%s", path);
	walk->walked = slash != NULL ? (size_t)(slash + 1 - path) : 0;
	snprintf(walk->name, sizeof(walk->name), "%s", walk->path + walk->walked);
	return walk;
}

/* Returns the length of the path up to the end of `name`. */
static size_t
name_end(const struct symlink_walk *walk)
{
	return walk->walked + strlen(walk->name);
}

static uint64_t
name_key(const struct symlink_walk *walk)
{
	return XXH3_64bits_withSeed(walk->path, name_end(walk), walk->target->export);
}

static void
enter(struct symlink_walk *walk, const struct handle *handle, ftype3 type, uint32_t owner)
{
	walk->owner = owner;
	walk->handle = *handle;
	walk->type = type;
	walk->walked = name_end(walk);
	walk->walked += walk->path[walk->walked] == '/';
}

static void
remember_dir(struct symlink_walk *walk, const struct handle *handle, uint32_t owner)
{
	uint64_t key = name_key(walk);

	walk->known->dirs[key % SYMLINK_WALK_KNOWN_DIRS] =
		(struct known_dir){ key, *handle, owner };
}

/* Enters `name` if its handle is known. A LOOKUP may not lead into a nested export of the NAS. */
static bool
enter_known_dir(struct symlink_walk *walk)
{
	uint64_t key = name_key(walk);
	const struct known_dir *dir = &walk->known->dirs[key % SYMLINK_WALK_KNOWN_DIRS];
	struct mounted_path mounted;
	char path[PATH_MAX];

	if (dir->key != key) {
		snprintf(path, sizeof(path), "%.*s", (int)name_end(walk), walk->path);
		if (!mounted_paths_find(target_export(walk->target)->mounts, path, &mounted) ||
		    mounted.by_lookup || strcmp(mounted.path, path) != 0)
			return false;
		remember_dir(walk, &mounted.handle, 0);
	}
	enter(walk, &dir->handle, NF3DIR, dir->owner);
	return true;
}

static void
go_to_root(struct symlink_walk *walk)
{
	nfs_fh3 root = export_root_handle(target_export(walk->target));

	walk->walked = 0;
	handle_set(&walk->handle, &root);
	walk->type = NF3DIR;
	walk->owner = 0;
}

static enum symlink_walk_step
advance(struct symlink_walk *walk)
{
	for (const char *rest; *(rest = walk->path + walk->walked) != '\0';) {
		if (walk->type != NF3DIR)
			return SYMLINK_WALK_NOT_DIR;
		snprintf(walk->name, sizeof(walk->name), "%.*s", (int)strcspn(rest, "/"), rest);
		if (strcmp(walk->name, "..") == 0) {
			if (!path_normalize_partial(walk->path, walk->walked))
				return SYMLINK_WALK_OUTSIDE;
			go_to_root(walk);
		} else if (!enter_known_dir(walk)) {
			if (walk->handle.size > 0)
				return SYMLINK_WALK_LOOKUP;
			/* Above the exports of a prefix, no directory has a handle. */
			enter(walk, &(struct handle){ 0 }, NF3DIR, 0);
		}
	}
	if (walk->handle.size > 0)
		return SYMLINK_WALK_DONE;
	if (walk->asked_mountd)
		return SYMLINK_WALK_OUTSIDE;
	walk->asked_mountd = true;
	return SYMLINK_WALK_UNMOUNTED;
}

enum symlink_walk_step
symlink_walk_start(struct symlink_walk *walk)
{
	go_to_root(walk);
	return advance(walk);
}

enum symlink_walk_step
symlink_walk_found(struct symlink_walk *walk, const struct handle *handle, const fattr3 *attributes)
{
	if (attributes->type == NF3LNK && attributes->uid != 0) {
		walk->several_owners |=
			walk->link_owner != 0 && walk->link_owner != attributes->uid;
		walk->link_owner = attributes->uid;
	}
	if (attributes->type == NF3LNK)
		return SYMLINK_WALK_READLINK;
	if (attributes->type == NF3DIR)
		remember_dir(walk, handle, attributes->uid);
	enter(walk, handle, attributes->type, attributes->uid);
	return advance(walk);
}

/*
 * Splits an absolute path into a directory of the export, which is *base, and the rest, which it
 * returns. The path may go by a mount point on this host, or by the export's own path on the NAS.
 * Returns NULL if it lies outside.
 */
static const char *
find_in_export(const struct task_target *target, const char *path, const char **base)
{
	const struct task *task = target->task;
	const char *nas_path = target_export(target)->config->path;
	const struct task_mount *best = NULL;

	for (const struct task_mount *mount = task->mounts;
	     mount < task->mounts + task->mount_count; mount++)
		if (path_below(path, mount->point) != NULL &&
		    (best == NULL || strlen(mount->point) > strlen(best->point)))
			best = mount;
	*base = best != NULL ? best->path : "";
	if (best != NULL)
		return best->export == target->export ? path_below(path, best->point) : NULL;
	return strcmp(nas_path, "/") != 0 ? path_below(path, nas_path) : NULL;
}

enum symlink_walk_step
symlink_walk_follow(struct symlink_walk *walk, const char *link_text)
{
	const char *base = walk->path, *inside = link_text;
	size_t base_size = walk->walked, known_size = walk->walked;
	char text[PATH_MAX], path[PATH_MAX];

	if (++walk->links_followed > PATH_MAX_LINKS)
		return SYMLINK_WALK_LOOP;
	if (link_text[0] == '/') {
		snprintf(text, sizeof(text), "%s", link_text);
		if (!path_normalize_partial(text, 0) ||
		    (inside = find_in_export(walk->target, text, &base)) == NULL)
			return SYMLINK_WALK_OUTSIDE;
		base_size = strlen(base);
		known_size = 0;
	}
	if (snprintf(path, sizeof(path), "%.*s/%s%s", (int)base_size, base, inside,
		     walk->path + name_end(walk)) >= (int)sizeof(path))
		return SYMLINK_WALK_TOO_LONG;
	if (!path_normalize_partial(path, known_size))
		return SYMLINK_WALK_OUTSIDE;
	memcpy(walk->path, path, strlen(path) + 1);
	walk->asked_mountd = false;
	return symlink_walk_start(walk);
}

bool
symlink_walk_has_foreign_link(const struct symlink_walk *walk)
{
	return walk->several_owners || (walk->link_owner != 0 && walk->link_owner != walk->owner);
}
