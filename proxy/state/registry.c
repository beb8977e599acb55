#include "proxy/state/registry.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/entry.h"
#include "proxy/state/file.h"
#include "proxy/state/mounted_paths.h"
#include "proxy/state/tombstones.h"

#define RETRY_DELAY (5 * SECOND)
#define FILE_NAME_SIZE sizeof("12345678.json")

struct slot {
	struct registry *registry;
	struct entry entry;    /* in use if it has names */
	struct export *export; /* NULL if it has left the conf file */
	struct mounted_paths *mounts;
	struct entry previous; /* the root and standings before the last change in this run */

	/* While `text` is set, the disk thread has it and `error`. */
	char *text;
	int error;
	char file_name[FILE_NAME_SIZE];
	char evicted_name[FILE_NAME_SIZE];        /* of the file to move away first; or empty */
	char tombstone_name[TOMBSTONE_NAME_SIZE]; /* for that file; if empty, it is removed */
	time_t saved_at;                          /* as of the start */
	int64_t retry_at;
	bool outdated; /* its file differs from `entry` */
};

struct registry {
	char *path;
	int folder;
	struct workqueue *disk;
	size_t bound; /* exports */
	struct tombstones tombstones;
	struct slot slots[HANDLE_SLOTS];
};

#define FOR_EACH_SLOT(slot, registry)                                                              \
	for (struct slot * (slot) = (registry)->slots; (slot) < (registry)->slots + HANDLE_SLOTS;  \
	     (slot)++)

static void
occupy(struct slot *slot, const struct entry *entry)
{
	slot->entry = *entry;
	slot->mounts = mounted_paths_new();
	snprintf(slot->file_name, sizeof(slot->file_name), "%08x.json", entry->tag.id);
}

static const char *
load_file(struct registry *registry, const char *name, json_error_t *error)
{
	int fd = openat(registry->folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *fault;
	struct entry entry;
	struct slot *slot;
	struct stat file = { 0 };
	json_t *json;

	if (fd < 0)
		return strerror_r(errno, error->text, sizeof(error->text));
	json = json_loadfd(fd, 0, error);
	fstat(fd, &file);
	close(fd);
	if (json == NULL)
		return "it is not JSON";
	fault = entry_parse(&entry, json);
	json_decref(json);
	if (fault != NULL)
		return fault;
	slot = &registry->slots[entry.tag.slot];
	slot->saved_at = file.st_mtime;
	if (slot->entry.names != NULL) {
		entry_clear(&entry);
		return "another file has the same slot";
	}
	entry_presume_servers(&entry);
	occupy(slot, &entry);
	if (entry.mounts != NULL && !mounted_paths_parse(slot->mounts, entry.mounts))
		return "its mounts are damaged";
	return strcmp(slot->file_name, name) == 0 ? NULL : "its name is not its id";
}

static int
is_entry(const struct dirent *file)
{
	return strlen(file->d_name) == FILE_NAME_SIZE - 1 && strcmp(file->d_name + 8, ".json") == 0;
}

static bool
load(struct registry *registry)
{
	struct dirent **files;
	int count = tombstones_load(&registry->tombstones, registry->folder)
			    ? scandirat(registry->folder, ".", &files, is_entry, alphasort)
			    : -1;
	bool loaded = true;

	if (count < 0) {
		log_error("cannot list %s: %s", ESCAPED(registry->path), ERROR_TEXT(errno));
		return false;
	}
	for (int i = 0; i < count; i++) {
		json_error_t error;
		const char *fault = load_file(registry, files[i]->d_name, &error);

		if (fault != NULL) {
			log_error("cannot use %s/%s: %s; restore it, or remove it and mount that "
				  "export anew",
				  ESCAPED(registry->path), ESCAPED(files[i]->d_name), fault);
			loaded = false;
		}
		free(files[i]);
	}
	free(files);
	return loaded;
}

static struct slot *
slot_of(struct registry *registry, const struct export *export)
{
	FOR_EACH_SLOT(slot, registry)
		if (slot->export == export)
			return slot;
	return NULL;
}

static void
adopt(struct registry *registry, struct export *export,
      bool (*fits)(const struct entry *, const struct config_export *))
{
	if (slot_of(registry, export) != NULL)
		return;
	FOR_EACH_SLOT(slot, registry) {
		if (slot->entry.names != NULL && slot->export == NULL &&
		    fits(&slot->entry, export->config)) {
			slot->export = export;
			return;
		}
	}
}

static bool
id_is_taken(struct registry *registry, uint32_t id)
{
	FOR_EACH_SLOT(slot, registry)
		if (slot->entry.names != NULL && slot->entry.tag.id == id)
			return true;
	return tombstones_have_id(&registry->tombstones, id);
}

/*
 * Lower is sooner. An export that was never identified has given out no handle, and leaves its slot
 * as good as new. The claim to untagged handles is kept for good.
 */
static int64_t
eviction_rank(const struct slot *slot)
{
	if (slot->export != NULL || slot->entry.tag.bare_size != 0)
		return INT64_MAX;
	return slot->entry.identified ? slot->saved_at : INT64_MIN;
}

_Static_assert(CONFIG_MAX_EXPORTS + 1 < HANDLE_SLOTS, "a full registry has an entry to evict");

static struct slot *
evict(struct registry *registry)
{
	struct slot *victim = registry->slots;
	struct slot emptied = { .registry = registry };

	FOR_EACH_SLOT(slot, registry)
		if (eviction_rank(slot) < eviction_rank(victim))
			victim = slot;
	log_info("forgetting the export %s, which has left the conf file, to make room in %s",
		 ESCAPED(entry_name(&victim->entry)), ESCAPED(registry->path));
	memcpy(emptied.evicted_name, victim->file_name, FILE_NAME_SIZE);
	if (victim->entry.identified)
		tombstones_add(&registry->tombstones, victim->entry.tag, emptied.tombstone_name);
	entry_clear(&victim->entry);
	entry_clear(&victim->previous);
	mounted_paths_free(victim->mounts);
	*victim = emptied;
	return victim;
}

static struct slot *
find_free_slot(struct registry *registry, uint32_t id)
{
	for (uint32_t i = 0; i < HANDLE_SLOTS; i++) {
		struct slot *slot = &registry->slots[(id + i) % HANDLE_SLOTS];

		if (slot->entry.names == NULL)
			return slot;
	}
	return evict(registry);
}

/* The id comes from the names, so that most handles outlive even the loss of state_dir. */
static void
enrol(struct registry *registry, struct export *export)
{
	const struct config_export *config = export->config;
	uint32_t id = XXH32(config->path, strlen(config->path),
			    XXH32(config->name, strlen(config->name), 0)) &
		      HANDLE_ID_MASK;
	struct slot *slot;

	while (id_is_taken(registry, id))
		id = (id + 1) & HANDLE_ID_MASK;
	slot = find_free_slot(registry, id);
	occupy(slot, &(struct entry){ .tag = { id, (uint8_t)(slot - registry->slots), 0 } });
	entry_set_names(&slot->entry, config);
	slot->export = export;
}

/* Before its successor is written, as two files with one slot would stop the next start. */
static bool
move_evicted_file(struct slot *slot)
{
	int folder = slot->registry->folder;

	if (slot->evicted_name[0] == '\0')
		return true;
	if ((slot->tombstone_name[0] != '\0'
		     ? renameat(folder, slot->evicted_name, folder, slot->tombstone_name)
		     : unlinkat(folder, slot->evicted_name, 0)) != 0 &&
	    errno != ENOENT)
		return false;
	slot->evicted_name[0] = '\0';
	return fsync(folder) == 0;
}

static void
write_slot(void *argument)
{
	struct slot *slot = argument;

	slot->error = 0;
	if (!move_evicted_file(slot) ||
	    !replace_file(slot->registry->folder, slot->file_name, slot->text, strlen(slot->text)))
		slot->error = errno;
}

static void
publish(const struct slot *slot)
{
	struct export *export = slot->export;

	export->bare_size = slot->entry.tag.bare_size;
	if (slot->entry.identified && !export->identified) {
		export->root = slot->entry.root;
		export->former = slot->entry.former;
		export->identified = true;
	}
}

static void save_if_needed(struct slot *slot);

static void
finish_saving(void *argument)
{
	struct slot *slot = argument;

	free(slot->text);
	slot->text = NULL;
	if (slot->error == 0) {
		publish(slot);
		save_if_needed(slot);
		return;
	}
	log_error("cannot save %s/%s: %s", ESCAPED(slot->registry->path), slot->file_name,
		  ERROR_TEXT(slot->error));
	slot->outdated = true;
	slot->retry_at = clock_now() + RETRY_DELAY;
}

static void
format_slot(struct slot *slot)
{
	slot->outdated = false;
	json_decref(slot->entry.mounts);
	slot->entry.mounts = mounted_paths_format(slot->mounts);
	slot->text = entry_format(&slot->entry);
}

static bool
needs_saving(const struct slot *slot)
{
	return slot->export != NULL && (slot->outdated || mounted_paths_changed(slot->mounts));
}

static void
save(struct slot *slot)
{
	format_slot(slot);
	workqueue_add(slot->registry->disk, write_slot, finish_saving, slot);
}

static bool
can_save(const struct slot *slot)
{
	return slot->text == NULL && clock_now() >= slot->retry_at;
}

static void
save_if_needed(struct slot *slot)
{
	if (needs_saving(slot) && can_save(slot))
		save(slot);
}

static void
bind_export(struct registry *registry, struct export *export)
{
	struct slot *slot = slot_of(registry, export);
	json_t *old_names = slot != NULL ? json_incref(slot->entry.names) : NULL;

	if (slot == NULL)
		enrol(registry, export);
	slot = slot_of(registry, export);
	entry_set_names(&slot->entry, export->config);
	slot->outdated |= !json_equal(old_names, slot->entry.names);
	json_decref(old_names);
}

static void
bind_exports(struct registry *registry, struct export *exports, size_t count)
{
	for (size_t i = 0; i < count; i++)
		adopt(registry, &exports[i], entry_matches);
	for (size_t i = 0; i < count; i++)
		adopt(registry, &exports[i], entry_resembles);
	for (size_t i = 0; i < count; i++) {
		const struct slot *slot;

		bind_export(registry, &exports[i]);
		if (i < registry->bound)
			continue;
		slot = slot_of(registry, &exports[i]);
		exports[i].slot_inherited = registry->tombstones.slots[slot->entry.tag.slot];
		exports[i].id = slot->entry.tag.id;
		exports[i].slot = slot->entry.tag.slot;
		exports[i].mounts = slot->mounts;
		publish(slot);
	}
	registry->bound = count;
}

/* An entry that is as it was is not written, so that a full disk does not stop a restart. */
static bool
write_outdated(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry) {
		if (!needs_saving(slot))
			continue;
		format_slot(slot);
		write_slot(slot);
		finish_saving(slot);
		if (slot->error != 0)
			return false;
	}
	return true;
}

/* No handle of a new export is given out before its identity is saved, and the rest with that. */
void
registry_update(struct registry *registry, struct export *exports, size_t count)
{
	bind_exports(registry, exports, count);
}

static bool
open_folder(struct registry *registry, const char *state_dir)
{
	if (asprintf(&registry->path, "%s/exports", state_dir) < 0)
		must(NULL);
	if (make_folder(state_dir, 0700) && make_folder(registry->path, 0700))
		registry->folder = lock_folder(registry->path);
	if (registry->folder >= 0)
		return true;
	if (errno == EWOULDBLOCK)
		log_error("state_dir %s is in use by another nfsplusd", ESCAPED(state_dir));
	else
		log_error("cannot use state_dir %s: %s", ESCAPED(state_dir), ERROR_TEXT(errno));
	return false;
}

struct registry *
registry_open(const char *state_dir, struct export *exports, size_t count, struct workqueue *disk)
{
	struct registry *registry = NEW(struct registry);

	registry->folder = -1;
	registry->disk = disk;
	FOR_EACH_SLOT(slot, registry)
		slot->registry = registry;
	if (open_folder(registry, state_dir) && load(registry)) {
		bind_exports(registry, exports, count);
		if (write_outdated(registry))
			return registry;
	}
	registry_close(registry);
	return NULL;
}

void
registry_close(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry) {
		entry_clear(&slot->entry);
		entry_clear(&slot->previous);
		if (slot->mounts != NULL)
			mounted_paths_free(slot->mounts);
	}
	if (registry->folder >= 0)
		close(registry->folder);
	tombstones_clear(&registry->tombstones);
	free(registry->path);
	free(registry);
}

static bool
claim_bare_handles(struct slot *claimant, uint8_t size, struct reason *refusal)
{
	struct registry *registry = claimant->registry;

	if (size < HANDLE_BARE_MIN) {
		reason_set(refusal,
			   "its %u-byte handles could be taken for those of a removed export; once "
			   "that is unmounted, remove %s/*-%02x.gone and restart",
			   size, ESCAPED(registry->path), claimant->entry.tag.slot);
		return false;
	}
	FOR_EACH_SLOT(slot, registry) {
		if (slot->entry.tag.bare_size == 0 ||
		    (slot == claimant && slot->entry.tag.bare_size == size))
			continue;
		reason_set(
			refusal,
			"its %u-byte handles leave no room to tell them from those of %s (%s/%s)",
			size, ESCAPED(entry_name(&slot->entry)), ESCAPED(registry->path),
			slot->file_name);
		return false;
	}
	claimant->entry.tag.bare_size = size;
	return true;
}

bool
registry_identify(struct registry *registry, struct export *export, const struct identity *root,
		  struct reason *refusal)
{
	struct slot *slot = slot_of(registry, export);

	if (!can_save(slot))
		return true;
	if (root->handle.size >= (export->slot_inherited ? HANDLE_LONG_MIN : HANDLE_BARE_MIN) &&
	    !claim_bare_handles(slot, root->handle.size, refusal))
		return false;
	slot->entry.root = *root;
	slot->entry.identified = true;
	save(slot);
	return true;
}

/*
 * Handles name the export and not its root, so the change need not wait for the disk. If it is
 * never saved, the next run finds it again.
 */
void
registry_change_identity(struct registry *registry, struct export *export,
			 const struct identity *root)
{
	struct slot *slot = slot_of(registry, export);
	struct entry *entry = &slot->entry;
	bool goes_back = slot->previous.identified &&
			 identity_difference(&slot->previous.root, root) == NULL;

	/* A change that undoes another is not undone in turn, or two servers would take turns. */
	entry_clear(&slot->previous);
	slot->previous = (struct entry){ .identified = !goes_back,
					 .root = entry->root,
					 .standings = entry->standings };
	entry->standings = must(json_object());
	former_roots_add(&entry->former, &entry->root.handle);
	export->former = entry->former;
	export->root = entry->root = *root;
	export->mounted = false;
	mounted_paths_remove_by_lookup(slot->mounts);
	slot->outdated = true;
}

static enum server_standing
standing_in(const struct entry *entry, const struct member *member)
{
	char text[ADDRESS_TEXT_SIZE];
	enum server_standing standing =
		entry_standing(entry, address_format(&member->endpoints.server, text));

	if (standing == STANDING_NONE && member->server->host != NULL)
		return entry_standing(entry, member->server->host);
	return standing;
}

bool
registry_had_identity(const struct registry *registry, const struct export *export,
		      const struct member *member, const struct identity *root)
{
	const struct entry *previous = &registry->slots[export->slot].previous;

	return previous->identified && identity_difference(&previous->root, root) == NULL &&
	       standing_in(previous, member) == STANDING_CONFIRMED;
}

enum server_standing
registry_standing(const struct registry *registry, const struct export *export,
		  const struct member *member)
{
	return standing_in(&registry->slots[export->slot].entry, member);
}

void
registry_set_standing(struct registry *registry, const struct export *export,
		      const struct member *member, enum server_standing standing)
{
	struct slot *slot = slot_of(registry, export);
	char text[ADDRESS_TEXT_SIZE];

	address_format(&member->endpoints.server, text);
	slot->outdated |= entry_set_standing(&slot->entry, text, standing);
	save_if_needed(slot);
}

bool
registry_lacks_presumed(const struct registry *registry, const struct export *export)
{
	return entry_lacks_presumed(&registry->slots[export->slot].entry);
}

void
registry_tick(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry) {
		struct export *export = slot->export;
		struct reason refusal;
		uint8_t wanted = export != NULL ? export->bare_wanted : 0;

		save_if_needed(slot);
		if (wanted == 0 || wanted == export->bare_size || export->bare_refused ||
		    !can_save(slot))
			continue;
		if (claim_bare_handles(slot, wanted, &refusal)) {
			save(slot);
		} else {
			log_error("%s: some files cannot be served: %s",
				  ESCAPED(export->config->name), refusal.text);
			export->bare_refused = true;
		}
	}
}

const char *
registry_explain_difference(const struct registry *registry, const struct export *export,
			    const char *difference, struct reason *reason)
{
	return reason_set(
		reason,
		"another NAS or export: its %s differs from the identity saved in %s/%s; "
		"to move the export to another NAS, unmount, remove that file and restart",
		difference, ESCAPED(registry->path), registry->slots[export->slot].file_name);
}
