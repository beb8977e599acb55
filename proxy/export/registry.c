#include "proxy/export/registry.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/state_file.h"
#include "proxy/state/export_record.h"
#include "proxy/state/mounted_paths.h"

#define RETRY_DELAY (5 * SECOND) /* after a failed save */
#define FILE_NAME_SIZE sizeof("12345678.json")

#define HANDLES_DO_NOT_FIT                                                                         \
	"the NAS's file handles are too long to carry an export id, and too unlike each other to " \
	"be shortened; only one export of a host can have such handles"

/*
 * Evicting the record of a removed export leaves a tombstone, a file named ID-SLOT.gone. Clients
 * may still hold handles with that id or slot, so neither may appear in another export's handles.
 */
#define TOMBSTONE_NAME_SIZE sizeof("12345678-7f.gone")

/* One export, past or present. Its index in `slots` is the slot number in its handle tag. */
struct registry_slot {
	struct registry *registry;
	struct export_record record; /* the slot is free if record.names is NULL */
	struct export *export;       /* NULL if the export is not in the conf file */
	struct mounted_paths *mounts;

	/* This has only the root and trust from before the last change of identity in this run. */
	struct export_record previous;

	/* `text` is set while a write is in progress. The workqueue then owns it and `error`. */
	char *text;
	int error;
	char file_name[FILE_NAME_SIZE];
	char evicted_name[FILE_NAME_SIZE];        /* the previous owner's file, or empty */
	char tombstone_name[TOMBSTONE_NAME_SIZE]; /* its new name, or empty to delete it */
	time_t saved_at;                          /* the file's mtime at start-up */
	int64_t retry_at;
	bool dirty; /* `record` has changed since it was saved */
};

struct registry {
	char *path;
	int dir_fd;
	struct workqueue *workqueue;
	size_t bound_count; /* how many exports have been given their tag */
	uint32_t *tombstone_ids;
	size_t tombstone_count;
	bool slot_has_tombstone[HANDLE_SLOTS];
	struct registry_slot slots[HANDLE_SLOTS];
};

#define FOR_EACH_SLOT(slot, registry)                                                              \
	for (struct registry_slot * (slot) = (registry)->slots;                                    \
	     (slot) < (registry)->slots + HANDLE_SLOTS; (slot)++)

static void
init_slot(struct registry_slot *slot, const struct export_record *record)
{
	slot->record = *record;
	slot->mounts = mounted_paths_new();
	snprintf(slot->file_name, sizeof(slot->file_name), "%08x.json", record->tag.id);
}

static void
clear_slot(struct registry_slot *slot)
{
	if (slot->export != NULL)
		free(atomic_exchange(&slot->export->handle_wanted, NULL));
	export_record_clear(&slot->record);
	export_record_clear(&slot->previous);
	if (slot->mounts != NULL)
		mounted_paths_free(slot->mounts);
}

struct registry_file {
	struct registry *registry;
	const char *name;
};

/* Puts the record of one file into the slot that the record names. */
static const char *
parse_record(void *context, json_t *json)
{
	const struct registry_file *file = context;
	struct export_record record;
	const char *problem = export_record_parse(&record, json);
	struct registry_slot *slot;
	struct stat status;

	if (problem != NULL)
		return problem;
	slot = &file->registry->slots[record.tag.slot];
	if (slot->record.names != NULL) {
		export_record_clear(&record);
		return "another file has the same slot";
	}
	if (fstatat(file->registry->dir_fd, file->name, &status, 0) == 0)
		slot->saved_at = status.st_mtime;
	export_record_presume_servers(&record);
	init_slot(slot, &record);
	if (record.mounts != NULL && !mounted_paths_parse(slot->mounts, record.mounts))
		return "its mounts are damaged";
	return strcmp(slot->file_name, file->name) == 0 ? NULL : "its name is not its id";
}

static const struct state_file_type record_file_type = {
	.format = EXPORT_RECORD_FORMAT,
	.parse = parse_record,
	.policy = STATE_FILE_REQUIRED,
	.consequence = "restore it, or remove it and mount that export again",
};

static void
add_tombstone(struct registry *registry, uint32_t id, unsigned slot)
{
	registry->tombstone_ids = must(
		reallocarray(registry->tombstone_ids, registry->tombstone_count + 1, sizeof(id)));
	registry->tombstone_ids[registry->tombstone_count++] = id;
	registry->slot_has_tombstone[slot] = true;
}

static bool
load_dir(struct registry *registry)
{
	struct dirent **files;
	int count = scandirat(registry->dir_fd, ".", &files, NULL, alphasort);
	bool loaded = true;

	if (count < 0) {
		log_error("cannot list %s: %s", ESCAPED(registry->path), ERROR_TEXT(errno));
		return false;
	}
	for (int i = 0; i < count; i++) {
		const char *name = files[i]->d_name;
		struct registry_file file = { registry, name };

		if (fnmatch("????????.json", name, 0) == 0)
			loaded &= state_file_load(registry->path, name, &record_file_type, &file) ==
				  STATE_FILE_LOADED;
		else if (fnmatch("????????[-]??.gone", name, 0) == 0) /* [] avoids a trigraph */
			add_tombstone(registry, (uint32_t)strtoul(name, NULL, 16),
				      strtoul(name + 9, NULL, 16) % HANDLE_SLOTS);
		free(files[i]);
	}
	free(files);
	return loaded;
}

static struct registry_slot *
slot_of(struct registry *registry, const struct export *export)
{
	FOR_EACH_SLOT(slot, registry)
		if (slot->export == export)
			return slot;
	return NULL;
}

/* Gives an export that has no slot yet the first unbound slot whose record matches. */
static void
bind_matching_slot(struct registry *registry, struct export *export,
		   bool (*matches)(const struct export_record *, const struct config_export *))
{
	if (slot_of(registry, export) != NULL)
		return;
	FOR_EACH_SLOT(slot, registry) {
		if (slot->record.names != NULL && slot->export == NULL &&
		    matches(&slot->record, export->config)) {
			slot->export = export;
			return;
		}
	}
}

static bool
id_is_taken(struct registry *registry, uint32_t id)
{
	FOR_EACH_SLOT(slot, registry)
		if (slot->record.names != NULL && slot->record.tag.id == id)
			return true;
	for (size_t i = 0; i < registry->tombstone_count; i++)
		if (registry->tombstone_ids[i] == id)
			return true;
	return false;
}

/*
 * The slot with the lowest rank is evicted first. An export that was never identified has issued no
 * handles, so its slot is reusable without a tombstone. The owner of untagged handles is never
 * evicted.
 */
static int64_t
eviction_rank(const struct registry_slot *slot)
{
	if (slot->export != NULL || slot->record.tag.bare_size != 0)
		return INT64_MAX;
	return slot->record.identified ? slot->saved_at : INT64_MIN;
}

_Static_assert(CONFIG_MAX_EXPORTS + 1 < HANDLE_SLOTS, "a full registry has an entry to evict");

static struct registry_slot *
evict_slot(struct registry *registry)
{
	struct registry_slot *victim = registry->slots;
	struct registry_slot emptied = { .registry = registry };

	FOR_EACH_SLOT(slot, registry)
		if (eviction_rank(slot) < eviction_rank(victim))
			victim = slot;
	log_info("forgetting the export %s, which has left the conf file, to make room in %s",
		 ESCAPED(export_record_name(&victim->record)), ESCAPED(registry->path));
	memcpy(emptied.evicted_name, victim->file_name, FILE_NAME_SIZE);
	if (victim->record.identified) {
		struct handle_tag tag = victim->record.tag;

		add_tombstone(registry, tag.id, tag.slot);
		snprintf(emptied.tombstone_name, TOMBSTONE_NAME_SIZE, "%08x-%02x.gone", tag.id,
			 tag.slot);
	}
	clear_slot(victim);
	*victim = emptied;
	return victim;
}

static struct registry_slot *
find_free_slot(struct registry *registry, uint32_t id)
{
	for (uint32_t i = 0; i < HANDLE_SLOTS; i++) {
		struct registry_slot *slot = &registry->slots[(id + i) % HANDLE_SLOTS];

		if (slot->record.names == NULL)
			return slot;
	}
	return evict_slot(registry);
}

/* The id is a hash of the name and path, so that most handles survive the loss of state_dir. */
static struct registry_slot *
register_export(struct registry *registry, struct export *export)
{
	const struct config_export *config = export->config;
	uint32_t id = XXH32(config->path, strlen(config->path),
			    XXH32(config->name, strlen(config->name), 0)) &
		      HANDLE_ID_MASK;
	struct registry_slot *slot;

	while (id_is_taken(registry, id))
		id = (id + 1) & HANDLE_ID_MASK;
	slot = find_free_slot(registry, id);
	init_slot(slot, &(struct export_record){
				.tag = { .id = id, .slot = (uint8_t)(slot - registry->slots) } });
	export_record_set_names(&slot->record, config);
	slot->export = export;
	slot->dirty = true;
	return slot;
}

/* This must precede the new file's write: two files with one slot would fail the next start. */
static bool
move_evicted_file(struct registry_slot *slot)
{
	int dir_fd = slot->registry->dir_fd;

	if (slot->evicted_name[0] == '\0')
		return true;
	if ((slot->tombstone_name[0] != '\0'
		     ? renameat(dir_fd, slot->evicted_name, dir_fd, slot->tombstone_name)
		     : unlinkat(dir_fd, slot->evicted_name, 0)) != 0 &&
	    errno != ENOENT)
		return false;
	slot->evicted_name[0] = '\0';
	return fsync(dir_fd) == 0;
}

static void
write_slot(void *argument)
{
	struct registry_slot *slot = argument;

	slot->error = 0;
	if (!move_evicted_file(slot) || !fs_replace_file(slot->registry->dir_fd, slot->file_name,
							 slot->text, strlen(slot->text)))
		slot->error = errno;
}

/* Returns the slot of the one export whose handles carry no tag, or NULL. */
static const struct registry_slot *
find_bare_owner(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry)
		if (slot->record.tag.bare_size != 0)
			return slot;
	return NULL;
}

static void
refuse_handles(const struct registry_slot *slot)
{
	if (!atomic_exchange(&slot->export->bare_refused, true))
		log_error("%s: some files cannot be served: " HANDLES_DO_NOT_FIT,
			  ESCAPED(slot->export->config->name));
}

/* Lets the workers see the identity and the tag. Call it only once the record is on disk. */
static void
publish_to_export(const struct registry_slot *slot)
{
	const struct registry_slot *bare_owner = find_bare_owner(slot->registry);
	struct export *export = slot->export;

	if (export->templates == NULL)
		export->templates = slot->record.templates;
	export->template_count = slot->record.tag.template_count;
	export->bare_size = slot->record.tag.bare_size;
	export->handle_unsaved = false;
	if (export->template_count == HANDLE_MAX_TEMPLATES && bare_owner != NULL &&
	    bare_owner != slot)
		refuse_handles(slot);
	if (slot->record.identified && !export->identified) {
		export->root = slot->record.root;
		export->former = slot->record.former;
		export->identified = true;
	}
}

static void save_if_needed(struct registry_slot *slot);

static void
on_slot_written(void *argument)
{
	struct registry_slot *slot = argument;

	free(slot->text);
	slot->text = NULL;
	if (slot->error == 0) {
		publish_to_export(slot);
		save_if_needed(slot);
		return;
	}
	log_error("cannot save %s/%s: %s", ESCAPED(slot->registry->path), slot->file_name,
		  ERROR_TEXT(slot->error));
	slot->export->handle_unsaved =
		slot->export->bare_size != slot->record.tag.bare_size ||
		slot->export->template_count != slot->record.tag.template_count;
	slot->dirty = true;
	slot->retry_at = clock_now() + RETRY_DELAY;
}

static void
format_slot(struct registry_slot *slot)
{
	slot->dirty = false;
	json_decref(slot->record.mounts);
	slot->record.mounts = mounted_paths_format(slot->mounts);
	slot->text = export_record_format(&slot->record);
}

static bool
needs_saving(const struct registry_slot *slot)
{
	return slot->export != NULL && (slot->dirty || mounted_paths_changed(slot->mounts));
}

static void
start_save(struct registry_slot *slot)
{
	format_slot(slot);
	workqueue_add(slot->registry->workqueue, write_slot, on_slot_written, slot);
}

static bool
can_save(const struct registry_slot *slot)
{
	return slot->text == NULL && clock_now() >= slot->retry_at;
}

static void
save_if_needed(struct registry_slot *slot)
{
	if (needs_saving(slot) && can_save(slot))
		start_save(slot);
}

/*
 * Exact matches are bound first, so that a renamed export cannot take the slot of another one.
 *
 * Nothing is written here. A new export issues no handles until its identity is saved, and that
 * save includes its tag.
 */
void
registry_update(struct registry *registry, struct export *exports, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bind_matching_slot(registry, &exports[i], export_record_matches);
	for (size_t i = 0; i < count; i++)
		bind_matching_slot(registry, &exports[i], export_record_matches_renamed);
	for (size_t i = 0; i < count; i++) {
		struct registry_slot *slot = slot_of(registry, &exports[i]);

		if (slot == NULL)
			slot = register_export(registry, &exports[i]);
		else
			slot->dirty |= export_record_set_names(&slot->record, exports[i].config);
		if (i < registry->bound_count)
			continue;
		exports[i].slot_inherited = registry->slot_has_tombstone[slot->record.tag.slot];
		exports[i].id = slot->record.tag.id;
		exports[i].slot = slot->record.tag.slot;
		exports[i].mounts = slot->mounts;
		publish_to_export(slot);
	}
	registry->bound_count = count;
}

/* Writes at start-up, blocking. It skips unchanged records, so a restart works on a full disk. */
static bool
write_dirty_slots(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry) {
		if (!needs_saving(slot))
			continue;
		format_slot(slot);
		write_slot(slot);
		on_slot_written(slot);
		if (slot->error != 0)
			return false;
	}
	return true;
}

static bool
open_dir(struct registry *registry, const char *state_dir)
{
	if (asprintf(&registry->path, "%s/exports", state_dir) < 0)
		must(NULL);
	if (fs_make_dir(state_dir, 0700) && fs_make_dir(registry->path, 0700))
		registry->dir_fd = fs_lock_dir(registry->path);
	if (registry->dir_fd >= 0)
		return true;
	if (errno == EWOULDBLOCK)
		log_error("state_dir %s is in use by another nfsplusd", ESCAPED(state_dir));
	else
		log_error("cannot use state_dir %s: %s", ESCAPED(state_dir), ERROR_TEXT(errno));
	return false;
}

struct registry *
registry_open(const char *state_dir, struct export *exports, size_t count,
	      struct workqueue *workqueue)
{
	struct registry *registry = NEW(struct registry);

	registry->dir_fd = -1;
	registry->workqueue = workqueue;
	FOR_EACH_SLOT(slot, registry)
		slot->registry = registry;
	if (open_dir(registry, state_dir) && load_dir(registry)) {
		registry_update(registry, exports, count);
		if (write_dirty_slots(registry))
			return registry;
	}
	registry_close(registry);
	return NULL;
}

void
registry_close(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry)
		clear_slot(slot);
	if (registry->dir_fd >= 0)
		close(registry->dir_fd);
	free(registry->tombstone_ids);
	free(registry->path);
	free(registry);
}

/*
 * Changes the record, if necessary, so that `nas` can be wrapped. The first export whose handles
 * have no room for a tag goes untagged, and the others get templates. Returns false if the export
 * has no room for another template.
 */
static bool
extend_tag(struct registry_slot *slot, const struct handle *nas)
{
	struct export_record *record = &slot->record;
	struct handle_tag tag = record->tag;
	nfs_fh3 view = handle_view(nas);
	struct handle ours;

	tag.slot = export_tag(slot->export).slot;
	if (handle_wrap(tag, &view, &ours))
		return true;
	if (nas->size >= HANDLE_BARE_MIN && find_bare_owner(slot->registry) == NULL)
		record->tag.bare_size = nas->size;
	else if (tag.template_count < HANDLE_MAX_TEMPLATES)
		export_record_add_template(record, handle_new_template(tag, nas));
	else
		return false;
	slot->dirty = true;
	return true;
}

bool
registry_identify(struct registry *registry, struct export *export, const struct identity *root,
		  struct errmsg *refusal)
{
	struct registry_slot *slot = slot_of(registry, export);

	if (!can_save(slot))
		return true;
	if (!extend_tag(slot, &root->handle)) {
		errmsg_set(refusal, HANDLES_DO_NOT_FIT);
		return false;
	}
	slot->record.root = *root;
	slot->record.identified = true;
	start_save(slot);
	return true;
}

/*
 * Our handles contain the export's tag and not its identity, so the change need not wait for the
 * disk. If it is never saved, the next run detects it again.
 */
void
registry_change_identity(struct registry *registry, struct export *export,
			 const struct identity *root)
{
	struct registry_slot *slot = slot_of(registry, export);
	struct export_record *record = &slot->record;
	bool is_revert = slot->previous.identified &&
			 identity_difference(&slot->previous.root, root) == NULL;

	/* A revert cannot itself be reverted, or two servers would alternate forever. */
	export_record_clear(&slot->previous);
	slot->previous = (struct export_record){ .identified = !is_revert,
						 .root = record->root,
						 .trust = record->trust };
	record->trust = must(json_object());
	if (!export_is_prefix(export))
		former_roots_add(&record->former, &record->root.handle);
	export->former = record->former;
	export->root = record->root = *root;
	export->mounted = false;
	mounted_paths_remove_by_lookup(slot->mounts);
	slot->dirty = true;
}

static enum server_trust
trust_of(const struct export_record *record, const struct link_entry *link)
{
	char text[ADDRESS_TEXT_SIZE];
	enum server_trust trust =
		export_record_trust(record, address_format(&link->endpoints.server, text));

	if (trust == TRUST_NONE && link->server->host != NULL)
		return export_record_trust(record, link->server->host);
	return trust;
}

bool
registry_had_identity(const struct registry *registry, const struct export *export,
		      const struct link_entry *link, const struct identity *root)
{
	const struct export_record *previous = &registry->slots[export->slot].previous;

	return previous->identified && identity_difference(&previous->root, root) == NULL &&
	       trust_of(previous, link) == TRUST_CONFIRMED;
}

enum server_trust
registry_trust(const struct registry *registry, const struct export *export,
	       const struct link_entry *link)
{
	return trust_of(&registry->slots[export->slot].record, link);
}

void
registry_set_trust(struct registry *registry, const struct export *export,
		   const struct link_entry *link, enum server_trust trust)
{
	struct registry_slot *slot = slot_of(registry, export);
	char text[ADDRESS_TEXT_SIZE];

	address_format(&link->endpoints.server, text);
	slot->dirty |= export_record_set_trust(&slot->record, text, trust);
	save_if_needed(slot);
}

bool
registry_has_unlisted_presumed(const struct registry *registry, const struct export *export)
{
	return export_record_has_unlisted_presumed(&registry->slots[export->slot].record);
}

/* The record's tag must not change during a write, as it is published when that ends. */
static void
serve_wanted_handle(struct registry_slot *slot)
{
	struct handle *wanted;

	if (slot->export == NULL || !can_save(slot))
		return;
	wanted = atomic_exchange(&slot->export->handle_wanted, NULL);
	if (wanted != NULL && !extend_tag(slot, wanted))
		refuse_handles(slot);
	free(wanted);
	save_if_needed(slot);
}

void
registry_tick(struct registry *registry)
{
	FOR_EACH_SLOT(slot, registry) {
		save_if_needed(slot);
		serve_wanted_handle(slot);
	}
}

void
registry_describe_difference(const struct registry *registry, const struct export *export,
			     const char *difference, struct errmsg *errmsg)
{
	errmsg_set(errmsg,
		   "another NAS or export: its %s differs from the identity saved in %s/%s; "
		   "to move the export to another NAS, unmount, remove that file and restart",
		   difference, ESCAPED(registry->path), registry->slots[export->slot].file_name);
}
