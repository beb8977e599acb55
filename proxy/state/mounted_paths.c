#include "proxy/state/mounted_paths.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

struct mounted_paths {
	pthread_mutex_t lock;
	struct mounted_path *entries[MOUNTED_PATHS_MAX]; /* oldest first */
	_Atomic size_t count;
	atomic_bool changed;
};

struct mounted_paths *
mounted_paths_new(void)
{
	struct mounted_paths *table = NEW(struct mounted_paths);

	pthread_mutex_init(&table->lock, NULL);
	return table;
}

void
mounted_paths_free(struct mounted_paths *table)
{
	for (size_t i = 0; i < table->count; i++)
		free(table->entries[i]);
	pthread_mutex_destroy(&table->lock);
	free(table);
}

/* Returns the index of `path`, or table->count if it is not in the table. */
static size_t
index_of(const struct mounted_paths *table, const char *path)
{
	size_t index = 0;

	while (index < table->count && strcmp(table->entries[index]->path, path) != 0)
		index++;
	return index;
}

static void
remove_at(struct mounted_paths *table, size_t index)
{
	free(table->entries[index]);
	table->count--;
	for (size_t i = index; i < table->count; i++)
		table->entries[i] = table->entries[i + 1];
}

static size_t
eviction_index(const struct mounted_paths *table)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->entries[i]->by_lookup)
			return i;
	return 0;
}

static bool
is_same(const struct mounted_path *a, const struct mounted_path *b)
{
	nfs_fh3 handle = handle_view(&b->handle);

	return handle_matches(&a->handle, &handle) && a->by_lookup == b->by_lookup &&
	       strcmp(a->real_path, b->real_path) == 0;
}

void
mounted_paths_put(struct mounted_paths *table, const struct mounted_path *mounted)
{
	struct mounted_path *copy = NEW(struct mounted_path);
	size_t index;

	*copy = *mounted;
	pthread_mutex_lock(&table->lock);
	index = index_of(table, mounted->path);
	if (index == table->count || !is_same(table->entries[index], mounted))
		table->changed = true;
	if (index < table->count)
		remove_at(table, index);
	else if (table->count == MOUNTED_PATHS_MAX)
		remove_at(table, eviction_index(table));
	table->entries[table->count++] = copy;
	pthread_mutex_unlock(&table->lock);
}

void
mounted_paths_remove(struct mounted_paths *table, const char *path)
{
	size_t index;

	pthread_mutex_lock(&table->lock);
	index = index_of(table, path);
	if (index < table->count) {
		remove_at(table, index);
		table->changed = true;
	}
	pthread_mutex_unlock(&table->lock);
}

void
mounted_paths_remove_by_lookup(struct mounted_paths *table)
{
	pthread_mutex_lock(&table->lock);
	for (size_t i = table->count; i > 0; i--)
		if (table->entries[i - 1]->by_lookup)
			remove_at(table, i - 1);
	table->changed = true;
	pthread_mutex_unlock(&table->lock);
}

bool
mounted_paths_find(struct mounted_paths *table, const char *path, struct mounted_path *found)
{
	const struct mounted_path *best = NULL;

	pthread_mutex_lock(&table->lock);
	for (size_t i = 0; i < table->count; i++) {
		const struct mounted_path *entry = table->entries[i];

		if (path_below(path, entry->path) != NULL &&
		    (best == NULL || strlen(entry->path) > strlen(best->path)))
			best = entry;
	}
	if (best != NULL)
		*found = *best;
	pthread_mutex_unlock(&table->lock);
	return best != NULL;
}

void
mounted_paths_set_mount_points(struct mounted_paths *table, struct meta_export *meta_export,
			       int64_t now)
{
	struct mount_point points[MOUNTED_PATHS_MAX];
	size_t count = 0;

	if (meta_export == NULL)
		return;
	pthread_mutex_lock(&table->lock);
	for (size_t i = 0; i < table->count; i++) {
		const struct mounted_path *entry = table->entries[i];
		nfs_fh3 handle = handle_view(&entry->handle);

		if (!entry->by_lookup)
			points[count++] =
				(struct mount_point){ handle_hash(&handle), entry->real_path };
	}
	metacache_set_mount_points(meta_export, points, count, now);
	pthread_mutex_unlock(&table->lock);
}

bool
mounted_paths_digest(struct mounted_paths *table, const nfs_fh3 *handle, struct path_digest *digest)
{
	bool found = false;

	if (table->count == 0)
		return false;
	pthread_mutex_lock(&table->lock);
	for (size_t i = 0; i < table->count && !found; i++) {
		found = !table->entries[i]->by_lookup &&
			handle_matches(&table->entries[i]->handle, handle);
		if (found)
			*digest = path_digest_of_path(table->entries[i]->real_path);
	}
	pthread_mutex_unlock(&table->lock);
	return found;
}

bool
mounted_paths_changed(const struct mounted_paths *table)
{
	return table->changed;
}

static json_t *
format_entry(const struct mounted_path *entry)
{
	char path[ESCAPE_SIZE(CONFIG_MAX_PATH)], real_path[ESCAPE_SIZE(CONFIG_MAX_PATH)];
	char handle[HANDLE_TEXT_SIZE];

	return must(json_pack(
		"{s:s, s:s, s:s, s:b}", "path", escape_string(path, sizeof(path), entry->path),
		"real_path", escape_string(real_path, sizeof(real_path), entry->real_path),
		"handle", handle_format(&entry->handle, handle), "by_lookup", entry->by_lookup));
}

json_t *
mounted_paths_format(struct mounted_paths *table)
{
	json_t *json = must(json_array());

	pthread_mutex_lock(&table->lock);
	for (size_t i = 0; i < table->count; i++)
		json_array_append_new(json, format_entry(table->entries[i]));
	table->changed = false;
	pthread_mutex_unlock(&table->lock);
	return json;
}

static bool
parse_path(char path[CONFIG_MAX_PATH + 1], const char *text)
{
	return escape_undo(path, CONFIG_MAX_PATH + 1, text) && path_normalize(path);
}

bool
mounted_paths_parse(struct mounted_paths *table, json_t *json)
{
	size_t index;
	json_t *item;

	json_array_foreach(json, index, item) {
		const char *path, *real_path, *handle;
		struct mounted_path entry;
		int by_lookup;

		if (json_unpack(item, "{s:s, s:s, s:s, s:b}", "path", &path, "real_path",
				&real_path, "handle", &handle, "by_lookup", &by_lookup) != 0 ||
		    !parse_path(entry.path, path) || !parse_path(entry.real_path, real_path) ||
		    !handle_parse(&entry.handle, handle))
			return false;
		entry.by_lookup = by_lookup;
		mounted_paths_put(table, &entry);
	}
	table->changed = false;
	return json_is_array(json);
}
