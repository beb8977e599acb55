#include "proxy/state/mounted_paths.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "metacache/hashtable.h"
#include "nfs/path.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

/* This keeps the cost of saving to a few thousandths of the time, however large the table is. */
#define SAVE_DELAY_PER_ENTRY MILLISECOND

enum path_use {
	PATH_GRANTED, /* a client has the handle, and the mount table has not shown the path */
	PATH_WATCHED, /* in use for as long as the mount table shows the path */
	PATH_UNUSED,
};

/* These names are part of the stored format. An entry without one is PATH_GRANTED. */
static const char *const use_names[] = { [PATH_WATCHED] = "watched", [PATH_UNUSED] = "unused" };

struct path_entry {
	struct hashtable_item path_item, key_item; /* an entry with `by_lookup` has no key_item */
	TAILQ_ENTRY(path_entry) age;
	uint64_t path_hash, key;
	char *path, *real_path;
	struct handle handle;
	bool by_lookup, is_export;
	bool is_mount_point;              /* the metadata cache has it */
	bool found_in_use, worth_keeping; /* for mounted_paths_expire() */
	enum path_use use;
	int64_t touched_at;
	json_t *json; /* its stored form, so that a save does not hold the lock for long */
};

struct mounted_paths {
	pthread_mutex_t lock;
	struct hashtable by_path, by_key;
	TAILQ_HEAD(, path_entry) entries; /* oldest first */
	struct meta_export *cache;        /* or NULL */
	_Atomic size_t count, exports_in_use;
	_Atomic int64_t touched_at, next_save_at;
	atomic_bool changed;
};

static uint64_t
hash_path(const struct hashtable_item *item)
{
	return CONTAINER_OF(item, struct path_entry, path_item)->path_hash;
}

static uint64_t
hash_key(const struct hashtable_item *item)
{
	return CONTAINER_OF(item, struct path_entry, key_item)->key;
}

static struct path_entry *
find_exact(const struct mounted_paths *table, const char *path, size_t size)
{
	for (struct hashtable_item *item =
		     hashtable_chain(&table->by_path, XXH3_64bits(path, size));
	     item != NULL; item = item->next) {
		struct path_entry *entry = CONTAINER_OF(item, struct path_entry, path_item);

		if (strncmp(entry->path, path, size) == 0 && entry->path[size] == '\0')
			return entry;
	}
	return NULL;
}

static struct path_entry *
find_nearest(const struct mounted_paths *table, const char *path, bool only_exports)
{
	for (const char *end = path + strlen(path); end != NULL;
	     end = memrchr(path, '/', (size_t)(end - path))) {
		struct path_entry *entry = find_exact(table, path, (size_t)(end - path));

		if (entry != NULL && (entry->is_export || !only_exports))
			return entry;
	}
	return NULL;
}

static void
add_mount_point(struct mounted_paths *table, struct path_entry *entry, int64_t now)
{
	if (table->cache != NULL && !entry->by_lookup && !entry->is_mount_point)
		entry->is_mount_point =
			metacache_add_mount_point(table->cache, entry->key, entry->real_path, now);
}

static void
remove_mount_point(struct mounted_paths *table, struct path_entry *entry)
{
	if (entry->is_mount_point)
		metacache_remove_mount_point(table->cache, entry->key);
	entry->is_mount_point = false;
}

static bool
is_export_in_use(const struct path_entry *entry)
{
	return entry->is_export && entry->use != PATH_UNUSED;
}

static void
format_entry(struct path_entry *entry)
{
	char path[ESCAPE_SIZE(CONFIG_MAX_PATH)], real_path[ESCAPE_SIZE(CONFIG_MAX_PATH)];
	char handle[HANDLE_TEXT_SIZE];

	json_decref(entry->json);
	entry->json = must(json_pack(
		"{s:s, s:s, s:s, s:b, s:o*, s:s*}", "path",
		escape_string(path, sizeof(path), entry->path), "real_path",
		escape_string(real_path, sizeof(real_path), entry->real_path), "handle",
		handle_format(&entry->handle, handle), "by_lookup", entry->by_lookup, "is_export",
		entry->is_export ? json_true() : NULL, "use", use_names[entry->use]));
}

static void
set_use(struct mounted_paths *table, struct path_entry *entry, enum path_use use)
{
	if (entry->use == use)
		return;
	table->exports_in_use -= is_export_in_use(entry);
	entry->use = use;
	table->exports_in_use += is_export_in_use(entry);
	format_entry(entry);
	table->changed = true;
}

static void
free_entry(struct path_entry *entry)
{
	json_decref(entry->json);
	free(entry->path);
	free(entry->real_path);
	free(entry);
}

static void
remove_entry(struct mounted_paths *table, struct path_entry *entry)
{
	remove_mount_point(table, entry);
	hashtable_remove(&table->by_path, &entry->path_item, entry->path_hash);
	if (!entry->by_lookup)
		hashtable_remove(&table->by_key, &entry->key_item, entry->key);
	TAILQ_REMOVE(&table->entries, entry, age);
	table->count--;
	table->exports_in_use -= is_export_in_use(entry);
	free_entry(entry);
}

struct mounted_paths *
mounted_paths_new(void)
{
	struct mounted_paths *table = NEW(struct mounted_paths);

	pthread_mutex_init(&table->lock, NULL);
	TAILQ_INIT(&table->entries);
	return table;
}

/* The metadata cache has been freed by now, with its mount points. */
void
mounted_paths_free(struct mounted_paths *table)
{
	for (struct path_entry *entry = TAILQ_FIRST(&table->entries), *next; entry != NULL;
	     entry = next) {
		next = TAILQ_NEXT(entry, age);
		free_entry(entry);
	}
	hashtable_clear(&table->by_path);
	hashtable_clear(&table->by_key);
	pthread_mutex_destroy(&table->lock);
	free(table);
}

static struct path_entry *
choose_victim(const struct mounted_paths *table)
{
	struct path_entry *entry, *victim = TAILQ_FIRST(&table->entries);

	TAILQ_FOREACH(entry, &table->entries, age) {
		if (entry->use == PATH_UNUSED)
			return entry;
		if (entry->by_lookup && !victim->by_lookup)
			victim = entry;
	}
	return victim;
}

/*
 * Gives the other entries with the handle of `newest` its real path. A directory has only one, and
 * the NAS may have moved it since those were mounted.
 */
static void
share_real_path(struct mounted_paths *table, const struct path_entry *newest)
{
	for (struct hashtable_item *item = hashtable_chain(&table->by_key, newest->key);
	     item != NULL; item = item->next) {
		struct path_entry *entry = CONTAINER_OF(item, struct path_entry, key_item);

		if (entry->key != newest->key || strcmp(entry->real_path, newest->real_path) == 0)
			continue;
		free(entry->real_path);
		entry->real_path = must(strdup(newest->real_path));
		format_entry(entry);
		table->changed = true;
	}
}

static struct path_entry *
new_entry(const struct mounted_path *mounted, enum path_use use)
{
	struct path_entry *entry = NEW(struct path_entry);
	nfs_fh3 handle = handle_view(&mounted->handle);

	*entry =
		(struct path_entry){ .path_hash = XXH3_64bits(mounted->path, strlen(mounted->path)),
				     .key = handle_hash(&handle),
				     .path = must(strdup(mounted->path)),
				     .real_path = must(strdup(mounted->real_path)),
				     .handle = mounted->handle,
				     .by_lookup = mounted->by_lookup,
				     .is_export = mounted->is_export,
				     .use = use,
				     .touched_at = clock_now() };
	format_entry(entry);
	return entry;
}

static void
insert_entry(struct mounted_paths *table, struct path_entry *entry)
{
	struct path_entry *old = find_exact(table, entry->path, strlen(entry->path));

	/* This comes first, so that the cache keeps a mount point that `old` has too. */
	add_mount_point(table, entry, meta_now());
	if (old == NULL || !json_equal(old->json, entry->json))
		table->changed = true;
	if (old != NULL)
		remove_entry(table, old);
	else if (table->count == MOUNTED_PATHS_MAX)
		remove_entry(table, choose_victim(table));
	if (!entry->by_lookup)
		share_real_path(table, entry);
	if (!hashtable_insert(&table->by_path, &entry->path_item, entry->path_hash, hash_path) ||
	    (!entry->by_lookup &&
	     !hashtable_insert(&table->by_key, &entry->key_item, entry->key, hash_key)))
		must(NULL);
	TAILQ_INSERT_TAIL(&table->entries, entry, age);
	table->count++;
	table->exports_in_use += is_export_in_use(entry);
	table->touched_at = entry->touched_at;
}

void
mounted_paths_put(struct mounted_paths *table, const struct mounted_path *mounted, bool for_client)
{
	const struct path_entry *old;

	pthread_mutex_lock(&table->lock);
	old = find_exact(table, mounted->path, strlen(mounted->path));
	for_client |= old != NULL && old->use == PATH_GRANTED;
	insert_entry(table, new_entry(mounted, for_client ? PATH_GRANTED : PATH_WATCHED));
	pthread_mutex_unlock(&table->lock);
}

void
mounted_paths_remove(struct mounted_paths *table, const char *path)
{
	struct path_entry *entry;

	pthread_mutex_lock(&table->lock);
	if ((entry = find_exact(table, path, strlen(path))) != NULL) {
		remove_entry(table, entry);
		table->changed = true;
	}
	pthread_mutex_unlock(&table->lock);
}

void
mounted_paths_remove_by_lookup(struct mounted_paths *table)
{
	pthread_mutex_lock(&table->lock);
	for (struct path_entry *entry = TAILQ_FIRST(&table->entries), *next; entry != NULL;
	     entry = next) {
		next = TAILQ_NEXT(entry, age);
		if (entry->by_lookup)
			remove_entry(table, entry);
	}
	table->changed = true;
	pthread_mutex_unlock(&table->lock);
}

static bool
copy_entry(const struct path_entry *entry, struct mounted_path *copy)
{
	if (entry == NULL)
		return false;
	snprintf(copy->path, sizeof(copy->path), "%s", entry->path);
	snprintf(copy->real_path, sizeof(copy->real_path), "%s", entry->real_path);
	copy->handle = entry->handle;
	copy->by_lookup = entry->by_lookup;
	copy->is_export = entry->is_export;
	return true;
}

bool
mounted_paths_find(struct mounted_paths *table, const char *path, struct mounted_path *found)
{
	bool exists;

	pthread_mutex_lock(&table->lock);
	exists = copy_entry(find_nearest(table, path, false), found);
	pthread_mutex_unlock(&table->lock);
	return exists;
}

bool
mounted_paths_find_key(struct mounted_paths *table, uint64_t key, struct mounted_path *found)
{
	struct hashtable_item *item;

	if (table->count == 0)
		return false;
	pthread_mutex_lock(&table->lock);
	if ((item = hashtable_find(&table->by_key, key, hash_key)) != NULL)
		copy_entry(CONTAINER_OF(item, struct path_entry, key_item), found);
	pthread_mutex_unlock(&table->lock);
	return item != NULL;
}

void
mounted_paths_set_mount_points(struct mounted_paths *table, struct meta_export *meta_export,
			       int64_t now)
{
	struct path_entry *entry;

	pthread_mutex_lock(&table->lock);
	assert(table->cache == NULL || table->cache == meta_export);
	table->cache = meta_export;
	TAILQ_FOREACH(entry, &table->entries, age) {
		remove_mount_point(table, entry);
		add_mount_point(table, entry, now);
	}
	pthread_mutex_unlock(&table->lock);
}

static void
release_entry(struct mounted_paths *table, struct path_entry *entry)
{
	if (entry->use == PATH_GRANTED)
		set_use(table, entry, PATH_WATCHED);
	table->touched_at = entry->touched_at = clock_now();
}

void
mounted_paths_release(struct mounted_paths *table, const char *path)
{
	struct path_entry *entry;

	pthread_mutex_lock(&table->lock);
	if (path == NULL)
		TAILQ_FOREACH(entry, &table->entries, age)
			release_entry(table, entry);
	else if ((entry = find_exact(table, path, strlen(path))) != NULL)
		release_entry(table, entry);
	pthread_mutex_unlock(&table->lock);
}

/* The use of a directory is also a use of the NAS's export in which it lies. */
static void
mark_in_use(const struct mounted_paths *table, struct path_entry *entry)
{
	struct path_entry *export = find_nearest(table, entry->real_path, true);

	entry->found_in_use = true;
	if (export != NULL)
		export->found_in_use = true;
}

static void
find_entries_in_use(struct mounted_paths *table, const struct mounted_paths_expiry *expiry)
{
	struct path_entry *entry;

	/* A bind mount has the path of the directory that was bound, which may have no entry. */
	for (size_t i = 0; i < expiry->mount_count; i++) {
		if ((entry = find_nearest(table, expiry->mounts[i], false)) == NULL)
			continue;
		mark_in_use(table, entry);
		if (strcmp(entry->path, expiry->mounts[i]) == 0)
			set_use(table, entry, PATH_WATCHED);
	}
	TAILQ_FOREACH(entry, &table->entries, age)
		if (entry->use == PATH_GRANTED ||
		    (entry->use == PATH_WATCHED && entry->touched_at >= expiry->touched_before))
			mark_in_use(table, entry);
}

static bool
must_stay(struct path_entry *entry, const struct mounted_paths_expiry *expiry)
{
	if (!entry->worth_keeping)
		entry->worth_keeping = expiry->is_worth_keeping(expiry->context, entry->real_path);
	return entry->worth_keeping || expiry->is_needed(expiry->context, entry->real_path);
}

void
mounted_paths_expire(struct mounted_paths *table, const struct mounted_paths_expiry *expiry)
{
	pthread_mutex_lock(&table->lock);
	find_entries_in_use(table, expiry);
	for (struct path_entry *entry = TAILQ_FIRST(&table->entries), *next; entry != NULL;
	     entry = next) {
		next = TAILQ_NEXT(entry, age);
		if (entry->found_in_use) {
			entry->found_in_use = false;
			if (entry->use == PATH_UNUSED)
				set_use(table, entry, PATH_WATCHED);
			add_mount_point(table, entry, meta_now()); /* if the cache had no room */
		} else if (must_stay(entry, expiry)) {
			set_use(table, entry, PATH_UNUSED);
		} else {
			remove_entry(table, entry);
			table->changed = true;
		}
	}
	pthread_mutex_unlock(&table->lock);
}

int64_t
mounted_paths_touched_at(const struct mounted_paths *table)
{
	return table->count > 0 ? table->touched_at : 0;
}

size_t
mounted_paths_exports_in_use(const struct mounted_paths *table)
{
	return table->exports_in_use;
}

bool
mounted_paths_changed(const struct mounted_paths *table)
{
	return table->changed && clock_now() >= table->next_save_at;
}

void
mounted_paths_flush(struct mounted_paths *table)
{
	table->next_save_at = 0;
}

json_t *
mounted_paths_format(struct mounted_paths *table)
{
	json_t *json = must(json_array());
	const struct path_entry *entry;

	pthread_mutex_lock(&table->lock);
	TAILQ_FOREACH(entry, &table->entries, age)
		json_array_append_new(json, must(json_deep_copy(entry->json)));
	table->changed = false;
	table->next_save_at = clock_now() + (int64_t)table->count * SAVE_DELAY_PER_ENTRY;
	pthread_mutex_unlock(&table->lock);
	return json;
}

static bool
parse_path(char path[CONFIG_MAX_PATH + 1], const char *text)
{
	return escape_undo(path, CONFIG_MAX_PATH + 1, text) && path_normalize(path);
}

static enum path_use
parse_use(const char *name)
{
	for (enum path_use use = PATH_WATCHED; use <= PATH_UNUSED; use++)
		if (strcmp(name, use_names[use]) == 0)
			return use;
	return PATH_GRANTED;
}

bool
mounted_paths_parse(struct mounted_paths *table, json_t *json)
{
	size_t index;
	json_t *item;

	json_array_foreach(json, index, item) {
		const char *path, *real_path, *handle, *use = "";
		struct mounted_path mounted;
		int by_lookup, is_export = false;

		if (json_unpack(item, "{s:s, s:s, s:s, s:b, s?b, s?s}", "path", &path, "real_path",
				&real_path, "handle", &handle, "by_lookup", &by_lookup, "is_export",
				&is_export, "use", &use) != 0 ||
		    !parse_path(mounted.path, path) || !parse_path(mounted.real_path, real_path) ||
		    !handle_parse(&mounted.handle, handle))
			return false;
		mounted.by_lookup = by_lookup;
		mounted.is_export = is_export;
		insert_entry(table, new_entry(&mounted, parse_use(use)));
	}
	table->changed = false;
	return json_is_array(json);
}
