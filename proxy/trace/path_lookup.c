#include "proxy/trace/path_lookup.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"
#include "proxy/state/mounted_paths.h"
#include "proxy/trace/trace_names.h"

/* Both of these limit our use of the metadata cache's locks, which the workers need. */
#define PATH_CACHE_SIZE 256
#define SEARCHES_PER_ROUND 64

struct path_cache_entry {
	const struct export *export;
	uint64_t dir, generation;
	bool known;
	char path[PATH_MAX];
};

void
path_lookup_init(struct path_lookup *lookup, const struct meta *meta)
{
	lookup->meta = meta;
	lookup->names = trace_names_new();
	lookup->cache = must(calloc(PATH_CACHE_SIZE, sizeof(struct path_cache_entry)));
}

void
path_lookup_clear(struct path_lookup *lookup)
{
	trace_names_free(lookup->names);
	free(lookup->cache);
	lookup->names = NULL;
	lookup->cache = NULL;
}

void
path_lookup_next_round(struct path_lookup *lookup)
{
	lookup->generation++;
	lookup->searches_left = SEARCHES_PER_ROUND;
}

/* `generation` advances after a RENAME, and when an unknown directory gets a name. */
void
path_lookup_learn(struct path_lookup *lookup, const struct trace_event *event)
{
	const struct trace_name *name = &event->name;
	uint32_t export = event->export->id;
	uint64_t key = event->key;
	struct path_cache_entry *cached;

	if (event->status != NFS3_OK || name->dir == 0 || strcmp(name->text, ".") == 0 ||
	    strcmp(name->text, "..") == 0)
		return;
	if (event->target.dir != 0) {
		const struct trace_names_entry *moved =
			trace_names_find_by_name(lookup->names, export, name->dir, name->text);

		key = moved != NULL ? moved->key : 0;
		name = &event->target;
		lookup->generation++;
	}
	if (key == 0)
		return;
	trace_names_add(lookup->names, export, key, name->dir, name->text);
	cached = &lookup->cache[key % PATH_CACHE_SIZE];
	if (cached->dir == key && !cached->known)
		lookup->generation++;
}

static const struct trace_names_entry *
find_name(const struct path_lookup *lookup, const struct export *export, uint64_t key)
{
	return lookup->names != NULL ? trace_names_find(lookup->names, export->id, key) : NULL;
}

/* If `key` is the root or a mounted directory, writes its path as metacache_dir_path() does. */
static bool
find_top(const struct export *export, uint64_t key, char path[PATH_MAX])
{
	struct mounted_path mounted;
	nfs_fh3 root;

	path[0] = '\0';
	if (!export->identified)
		return false;
	root = export_root_handle(export);
	if (handle_hash(&root) == key)
		return true;
	if (export->mounts == NULL || !mounted_paths_find_key(export->mounts, key, &mounted))
		return false;
	snprintf(path, PATH_MAX, "/%s", mounted.real_path);
	return true;
}

void
path_location_from_name(struct path_location *location, const struct export *export,
			const struct trace_name *name)
{
	*location = (struct path_location){ .export = export, .dir = name->dir };
	memcpy(location->name, name->text, strlen(name->text) + 1);
}

static void
find_in_cache(struct path_lookup *lookup, const struct trace_event *event, bool want_name,
	      struct path_location *location)
{
	struct meta_export *cache = meta_find_export(lookup->meta, event->export);
	nfs_fh3 handle = handle_view(&event->handle);
	struct path_digest digest;

	if (cache == NULL)
		return;
	metacache_locate(cache, &handle, &digest, &location->dir);
	location->is_dir = location->dir == event->key;
	if (!want_name || location->dir == 0 || location->is_dir || lookup->searches_left == 0)
		return;
	lookup->searches_left--;
	if (metacache_find_name(cache, location->dir, &handle, location->name,
				sizeof(location->name)) &&
	    lookup->names != NULL)
		trace_names_add(lookup->names, event->export->id, event->key, location->dir,
				location->name);
}

void
path_lookup_find(struct path_lookup *lookup, const struct trace_event *event, bool want_name,
		 struct path_location *location)
{
	const struct trace_names_entry *entry;

	*location = (struct path_location){ .export = event->export };
	if (event->name.dir != 0) {
		path_location_from_name(location, event->export, &event->name);
	} else if (event->is_dir) {
		location->dir = event->key;
		location->is_dir = true;
	} else if ((entry = find_name(lookup, event->export, event->key)) != NULL) {
		location->dir = entry->dir;
		memcpy(location->name, entry->name, strlen(entry->name) + 1);
	} else {
		find_in_cache(lookup, event, want_name, location);
	}
	location->fileid = event->fileid;
}

/*
 * Follows the learned names upward, to a mount or to a directory that the metadata cache knows. If
 * the names form a cycle, the loop ends when `below` is full.
 */
static bool
build_path(const struct path_lookup *lookup, const struct export *export, uint64_t key,
	   char path[PATH_MAX])
{
	struct meta_export *cache = meta_find_export(lookup->meta, export);
	char above[PATH_MAX], below[PATH_MAX], *start = below + sizeof(below) - 1;
	const char *export_name = export->config->name;

	*start = '\0';
	while (cache == NULL || !metacache_dir_path(cache, key, above, sizeof(above))) {
		const struct trace_names_entry *entry;
		size_t size;

		if (find_top(export, key, above))
			break;
		if ((entry = find_name(lookup, export, key)) == NULL ||
		    (size = strlen(entry->name)) >= (size_t)(start - below))
			return false;
		start -= size;
		memcpy(start, entry->name, size);
		*--start = '/';
		key = entry->dir;
	}
	if (strcmp(export_name, "/") == 0 && (above[0] != '\0' || *start != '\0'))
		export_name = "";
	return snprintf(path, PATH_MAX, "%s%s%s", export_name, above, start) < PATH_MAX;
}

const char *
path_lookup_dir(struct path_lookup *lookup, const struct path_location *location)
{
	struct path_cache_entry *cached;

	if (location->dir == 0)
		return NULL;
	if (lookup->cache == NULL)
		return build_path(lookup, location->export, location->dir, lookup->path)
			       ? lookup->path
			       : NULL;
	cached = &lookup->cache[location->dir % PATH_CACHE_SIZE];
	if (cached->export != location->export || cached->dir != location->dir ||
	    cached->generation != lookup->generation) {
		cached->export = location->export;
		cached->dir = location->dir;
		cached->generation = lookup->generation;
		cached->known = build_path(lookup, location->export, location->dir, cached->path);
	}
	return cached->known ? cached->path : NULL;
}

bool
path_lookup_format(struct path_lookup *lookup, const struct path_location *location, char *text,
		   size_t size)
{
	const char *dir = path_lookup_dir(lookup, location);
	const char *prefix = dir != NULL ? dir : location->export->config->name;
	const char *gap = dir != NULL ? "" : "/...";
	char path[PATH_MAX + sizeof("/.../") + TRACE_MAX_NAME];

	if (dir != NULL && location->is_dir) {
		escape_string(text, size, dir);
		return true;
	}
	if (strcmp(prefix, "/") == 0)
		prefix = "";
	if (location->name[0] != '\0')
		snprintf(path, sizeof(path), "%s%s/%s", prefix, gap, location->name);
	else if (location->fileid != 0)
		snprintf(path, sizeof(path), "%s%s/#%" PRIu64, prefix, gap, location->fileid);
	else
		snprintf(path, sizeof(path), "%s%s/#?", prefix, gap);
	escape_string(text, size, path);
	return dir != NULL && location->name[0] != '\0';
}
