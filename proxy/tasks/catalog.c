#include "proxy/tasks/catalog.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

#define FILE_NAME "datasets.json"
#define FORMAT 1
#define DIGEST_DIGITS 16
#define NO_GROUP 65534

/* These reserves keep users from making a job scheduler's prolog, which runs as root, fail. */
#define DATASETS_RESERVED_FOR_ROOT 16
#define PINS_RESERVED_FOR_ROOT 256

static unsigned
count_datasets(uint64_t datasets)
{
	return (unsigned)__builtin_popcountll(datasets);
}

static void
free_slot(struct catalog *catalog, unsigned slot)
{
	free(catalog->datasets[slot].name.path);
	json_decref(catalog->datasets[slot].mounts);
	catalog->datasets[slot] = (struct dataset){ 0 };
}

void
catalog_clear(struct catalog *catalog)
{
	catalog->pin_count = 0;
	catalog_forget(catalog, UINT64_MAX);
}

static uint64_t
find_related(const struct catalog *catalog, uint32_t export_id, const char *path, bool below)
{
	uint64_t found = 0;

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *name = &catalog->datasets[slot].name;

		if (name->path != NULL && name->export_id == export_id &&
		    (below ? path_below(name->path, path) : path_below(path, name->path)) != NULL)
			found |= DATASET_BIT(slot);
	}
	return found;
}

uint64_t
catalog_below(const struct catalog *catalog, uint32_t export_id, const char *path)
{
	return find_related(catalog, export_id, path, true);
}

uint64_t
catalog_above(const struct catalog *catalog, uint32_t export_id, const char *path)
{
	return find_related(catalog, export_id, path, false);
}

uint64_t
catalog_find(const struct catalog *catalog, const struct dataset_name *name)
{
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *known = &catalog->datasets[slot].name;

		if (known->path != NULL && known->export_id == name->export_id &&
		    known->selection == name->selection && strcmp(known->path, name->path) == 0)
			return DATASET_BIT(slot);
	}
	return 0;
}

uint64_t
catalog_pinned(const struct catalog *catalog)
{
	uint64_t found = 0;

	for (size_t i = 0; i < catalog->pin_count; i++)
		found |= DATASET_BIT(catalog->pins[i].slot);
	return found;
}

uint64_t
catalog_pinned_by_others(const struct catalog *catalog, uint32_t owner)
{
	uint64_t found = 0;

	for (size_t i = 0; i < catalog->pin_count; i++)
		if (catalog->pins[i].terms.owner != owner)
			found |= DATASET_BIT(catalog->pins[i].slot);
	return found;
}

static bool
has_user(const struct dataset *dataset, uint32_t uid)
{
	for (size_t i = 0; i < dataset->user_count; i++)
		if (dataset->users[i] == uid)
			return true;
	return false;
}

uint64_t
catalog_visible_to(const struct catalog *catalog, uint32_t uid)
{
	uint64_t found = 0;

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset *dataset = &catalog->datasets[slot];

		if (dataset->name.path != NULL && (uid == 0 || has_user(dataset, uid)))
			found |= DATASET_BIT(slot);
	}
	for (size_t i = 0; i < catalog->pin_count; i++)
		if (catalog->pins[i].terms.user == uid)
			found |= DATASET_BIT(catalog->pins[i].slot);
	return found;
}

static void
add_user(struct dataset *dataset, uint32_t uid)
{
	if (has_user(dataset, uid))
		return;
	if (dataset->user_count == CATALOG_MAX_USERS)
		memmove(dataset->users, dataset->users + 1,
			--dataset->user_count * sizeof(dataset->users[0]));
	dataset->users[dataset->user_count++] = uid;
}

static bool
is_renewed_by(const struct dataset_pin *pin, const struct pin_terms *terms)
{
	return pin->terms.owner == terms->owner && pin->terms.user == terms->user &&
	       strcmp(pin->terms.tag, terms->tag) == 0;
}

/* A pin with the same owner, user and tag is replaced, which renews it. */
static void
add_pin(struct catalog *catalog, const struct dataset_spec *spec, const struct pin_terms *terms)
{
	struct dataset_pin pin = { .slot = spec->slot, .terms = *terms };
	struct dataset *dataset = &catalog->datasets[spec->slot];
	size_t i = 0;

	while (i < catalog->pin_count &&
	       (catalog->pins[i].slot != spec->slot || !is_renewed_by(&catalog->pins[i], terms)))
		i++;
	catalog->pin_count += i == catalog->pin_count;
	if (spec->caller != NULL) {
		pin.has_groups = true;
		pin.gid = spec->caller->gid;
		pin.group_count = spec->caller->group_count;
		memcpy(pin.groups, spec->caller->groups, sizeof(pin.groups));
	}
	catalog->pins[i] = pin;
	if (json_array_size(spec->mounts) > 0) {
		json_decref(dataset->mounts);
		dataset->mounts = json_incref(spec->mounts);
	}
}

const struct dataset_pin *
catalog_pin_in_turn(const struct catalog *catalog, unsigned slot, unsigned turn)
{
	const struct dataset_pin *pins[CATALOG_MAX_PINS];
	size_t count = 0;

	for (size_t i = catalog->pin_count; i-- > 0;)
		if (catalog->pins[i].slot == slot)
			pins[count++] = &catalog->pins[i];
	assert(count > 0);
	return pins[turn % count];
}

void
catalog_pin_credential(const struct dataset_pin *pin, struct credential *credential)
{
	credential_init_root(credential); /* sets the machine name */
	credential->uid = pin->terms.user;
	credential->gid = pin->has_groups ? pin->gid : NO_GROUP;
	credential->group_count = pin->group_count;
	memcpy(credential->groups, pin->groups, sizeof(pin->groups));
}

/*
 * A pinned dataset does not shrink because someone cannot read it. It would then count as wholly
 * cached, and its data would never be loaded again.
 */
static void
update_size(struct catalog *catalog, const struct dataset_spec *spec, const struct pin_terms *terms)
{
	struct dataset *dataset = &catalog->datasets[spec->slot];

	if (!terms->pinned && (catalog_pinned(catalog) & DATASET_BIT(spec->slot)) != 0 &&
	    spec->unreadable > dataset->unreadable && spec->size.bytes < dataset->size.bytes)
		return;
	dataset->size = spec->size;
	dataset->unreadable = spec->unreadable;
}

/*
 * Returns why `count` datasets may not be pinned, or NULL. `known` is the mask of those among them
 * that already have a slot.
 */
static const char *
check_pin_limits(const struct catalog *catalog, uint64_t known, size_t count,
		 const struct pin_terms *terms)
{
	uint64_t pinned = catalog_pinned(catalog);
	size_t added = count, own = 0, newly_pinned = count - count_datasets(known & pinned);
	bool root = terms->owner == 0;

	for (size_t i = 0; i < catalog->pin_count; i++) {
		const struct dataset_pin *pin = &catalog->pins[i];

		own += pin->terms.owner == terms->owner;
		added -= added > 0 && (known & DATASET_BIT(pin->slot)) != 0 &&
			 is_renewed_by(pin, terms);
	}
	if (added == 0)
		return NULL;
	if (!root && own + added > CATALOG_MAX_PINS_PER_USER)
		return "a user may have 16 pins; see nfsplus datasets, and unpin one";
	if (catalog->pin_count + added > CATALOG_MAX_PINS - (root ? 0 : PINS_RESERVED_FOR_ROOT))
		return "this host has too many pins; root can list them with nfsplus datasets, and "
		       "unpin some";
	if (!root && newly_pinned > 0 &&
	    count_datasets(pinned) + newly_pinned >
		    BLOCKS_MAX_DATASETS - DATASETS_RESERVED_FOR_ROOT)
		return "only root may pin more than 48 datasets on a host; see nfsplus datasets, "
		       "and unpin one";
	return NULL;
}

/* Returns a free slot, or else the slot outside `taken` that was warmed longest ago. */
static unsigned
pick_slot(const struct catalog *catalog, uint64_t taken)
{
	unsigned best = (unsigned)__builtin_ctzll(~taken);

	for (unsigned slot = best; slot < BLOCKS_MAX_DATASETS; slot++) {
		if ((taken & DATASET_BIT(slot)) != 0)
			continue;
		if (catalog->datasets[slot].name.path == NULL)
			return slot;
		if (catalog->datasets[slot].warmed_at < catalog->datasets[best].warmed_at)
			best = slot;
	}
	return best;
}

const char *
catalog_register(struct catalog *catalog, struct dataset_spec *specs, size_t count,
		 const struct pin_terms *terms, uint64_t busy, int64_t now)
{
	uint64_t known = 0, taken;
	const char *error;

	for (size_t i = 0; i < count; i++)
		known |= catalog_find(catalog, &specs[i].name);
	taken = known | busy | catalog_pinned(catalog);
	if (terms->pinned && (error = check_pin_limits(catalog, known, count, terms)) != NULL)
		return error;
	if (count - count_datasets(known) > count_datasets(~taken))
		return "a host can have 64 datasets pinned or loading; see nfsplus datasets, and "
		       "unpin one";
	for (struct dataset_spec *spec = specs; spec < specs + count; spec++) {
		uint64_t bit = catalog_find(catalog, &spec->name);
		struct dataset *dataset;

		spec->is_new = bit == 0;
		spec->slot =
			spec->is_new ? pick_slot(catalog, taken) : (unsigned)__builtin_ctzll(bit);
		taken |= DATASET_BIT(spec->slot);
		dataset = &catalog->datasets[spec->slot];
		if (spec->is_new) {
			free_slot(catalog, spec->slot);
			dataset->name = spec->name;
			dataset->name.path = must(strdup(spec->name.path));
		}
		update_size(catalog, spec, terms);
		dataset->warmed_at = now;
		add_user(dataset, terms->user);
		if (terms->pinned)
			add_pin(catalog, spec, terms);
	}
	return NULL;
}

bool
catalog_pin_matches(const struct dataset_pin *pin, const struct pin_filter *filter)
{
	return (filter->datasets & DATASET_BIT(pin->slot)) != 0 &&
	       (filter->tag == NULL || strcmp(filter->tag, pin->terms.tag) == 0) &&
	       (filter->user == 0 || filter->user == pin->terms.user);
}

static bool
may_release(const struct dataset_pin *pin, const struct pin_filter *filter, uint32_t owner)
{
	return catalog_pin_matches(pin, filter) && (owner == 0 || owner == pin->terms.owner);
}

size_t
catalog_count_pins(const struct catalog *catalog, const struct pin_filter *filter, uint32_t owner)
{
	size_t count = 0;

	for (size_t i = 0; i < catalog->pin_count; i++)
		count += may_release(&catalog->pins[i], filter, owner);
	return count;
}

size_t
catalog_unpin(struct catalog *catalog, const struct pin_filter *filter, uint32_t owner)
{
	size_t count = catalog->pin_count;

	catalog->pin_count = 0;
	for (const struct dataset_pin *pin = catalog->pins; pin < catalog->pins + count; pin++)
		if (!may_release(pin, filter, owner))
			catalog->pins[catalog->pin_count++] = *pin;
	return count - catalog->pin_count;
}

size_t
catalog_expire(struct catalog *catalog, int64_t now)
{
	size_t count = catalog->pin_count;

	catalog->pin_count = 0;
	for (const struct dataset_pin *pin = catalog->pins; pin < catalog->pins + count; pin++)
		if (pin->terms.expires_at == 0 || pin->terms.expires_at > now)
			catalog->pins[catalog->pin_count++] = *pin;
	return count - catalog->pin_count;
}

void
catalog_forget(struct catalog *catalog, uint64_t datasets)
{
	datasets &= ~catalog_pinned(catalog);
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if ((datasets & DATASET_BIT(slot)) != 0)
			free_slot(catalog, slot);
}

static json_t *
encode_ids(const uint32_t *ids, size_t count)
{
	json_t *list = must(json_array());

	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, json_integer(ids[i]));
	return list;
}

static json_t *
encode_pins(const struct catalog *catalog, unsigned slot)
{
	json_t *pins = must(json_array());

	for (const struct dataset_pin *pin = catalog->pins;
	     pin < catalog->pins + catalog->pin_count; pin++) {
		if (pin->slot != slot)
			continue;
		/* clang-format off */
		json_array_append_new(pins, must(json_pack("{s:I, s:I, s:s, s:I, s:o*, s:o*}",
			"owner", (json_int_t)pin->terms.owner,
			"user", (json_int_t)pin->terms.user,
			"tag", pin->terms.tag,
			"expires_at", (json_int_t)pin->terms.expires_at,
			"gid", pin->has_groups ? json_integer(pin->gid) : NULL,
			"groups", pin->has_groups ? encode_ids(pin->groups, pin->group_count) : NULL)));
		/* clang-format on */
	}
	return pins;
}

static json_t *
encode_dataset(const struct catalog *catalog, unsigned slot)
{
	const struct dataset *dataset = &catalog->datasets[slot];
	char path[ESCAPE_SIZE(PATH_MAX)], selection[DIGEST_DIGITS + 1];

	snprintf(selection, sizeof(selection), "%016" PRIx64, dataset->name.selection);
	/* clang-format off */
	return must(json_pack("{s:i, s:I, s:s, s:s, s:I, s:I, s:o*, s:O*, s:I, s:o, s:o}",
			      "slot", (int)slot,
			      "export", (json_int_t)dataset->name.export_id,
			      "path", escape_string(path, sizeof(path), dataset->name.path),
			      "selection", selection,
			      "files", (json_int_t)dataset->size.files,
			      "bytes", (json_int_t)dataset->size.bytes,
			      "unreadable", dataset->unreadable > 0 ? json_integer((json_int_t)dataset->unreadable) : NULL,
			      "mounts", dataset->mounts,
			      "warmed_at", (json_int_t)dataset->warmed_at,
			      "users", encode_ids(dataset->users, dataset->user_count),
			      "pins", encode_pins(catalog, slot)));
	/* clang-format on */
}

char *
catalog_file_encode(const void *context)
{
	const struct catalog *catalog = context;
	json_t *datasets = must(json_array());

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if (catalog->datasets[slot].name.path != NULL)
			json_array_append_new(datasets, encode_dataset(catalog, slot));
	return state_file_encode(FORMAT, must(json_pack("{s:o}", "datasets", datasets)), 1);
}

static bool
parse_groups(struct dataset_pin *pin, const json_t *json)
{
	const json_t *groups = json_object_get(json, "groups"), *group;
	size_t i;

	if (groups == NULL)
		return true;
	pin->has_groups = true;
	if (json_array_size(groups) > CREDENTIAL_MAX_GROUPS)
		return false;
	json_array_foreach(groups, i, group)
		if (!control_args_parse_id(group, &pin->groups[pin->group_count++]))
			return false;
	return control_args_parse_id(json_object_get(json, "gid"), &pin->gid);
}

static bool
parse_pin(struct catalog *catalog, unsigned slot, const json_t *json)
{
	const char *tag = json_string_value(json_object_get(json, "tag"));
	const json_t *expiry = json_object_get(json, "expires_at");
	struct pin_terms terms = { .pinned = true, .expires_at = json_integer_value(expiry) };

	if (catalog->pin_count == CATALOG_MAX_PINS || !json_is_integer(expiry) || tag == NULL ||
	    (*tag != '\0' && !pin_tag_is_valid(tag)) ||
	    !control_args_parse_id(json_object_get(json, "owner"), &terms.owner) ||
	    !control_args_parse_id(json_object_get(json, "user"), &terms.user))
		return false;
	snprintf(terms.tag, sizeof(terms.tag), "%s", tag);
	catalog->pins[catalog->pin_count] = (struct dataset_pin){ .slot = slot, .terms = terms };
	return parse_groups(&catalog->pins[catalog->pin_count++], json);
}

static bool
parse_name(struct dataset_name *name, const json_t *json)
{
	const char *escaped = json_string_value(json_object_get(json, "path"));
	const char *selection = json_string_value(json_object_get(json, "selection"));
	char path[PATH_MAX];

	if (!control_args_parse_id(json_object_get(json, "export"), &name->export_id) ||
	    escaped == NULL || !escape_undo(path, sizeof(path), escaped) || !path_normalize(path) ||
	    selection == NULL || strspn(selection, "0123456789abcdef") != DIGEST_DIGITS ||
	    selection[DIGEST_DIGITS] != '\0')
		return false;
	name->selection = strtoull(selection, NULL, 16);
	name->path = must(strdup(path));
	return true;
}

static bool
parse_dataset(struct catalog *catalog, json_t *json)
{
	json_int_t slot, files, bytes, warmed_at;
	json_t *users, *pins, *element;
	struct dataset *dataset;
	size_t i;

	if (json_unpack(json, "{s:I, s:I, s:I, s:I, s:o, s:o}", "slot", &slot, "files", &files,
			"bytes", &bytes, "warmed_at", &warmed_at, "users", &users, "pins",
			&pins) != 0 ||
	    slot < 0 || slot >= BLOCKS_MAX_DATASETS || files < 0 || bytes < 0 ||
	    !json_is_array(users) || json_array_size(users) > CATALOG_MAX_USERS ||
	    !json_is_array(pins))
		return false;
	dataset = &catalog->datasets[slot];
	if (dataset->name.path != NULL || !parse_name(&dataset->name, json))
		return false;
	dataset->size = (struct cache_usage){ (uint64_t)files, (uint64_t)bytes };
	dataset->unreadable = (uint64_t)json_integer_value(json_object_get(json, "unreadable"));
	dataset->mounts = json_incref(json_object_get(json, "mounts"));
	dataset->warmed_at = warmed_at;
	json_array_foreach(users, i, element)
		if (!control_args_parse_id(element, &dataset->users[dataset->user_count++]))
			return false;
	json_array_foreach(pins, i, element)
		if (!parse_pin(catalog, (unsigned)slot, element))
			return false;
	return true;
}

static const char *
parse_catalog(void *catalog, json_t *root)
{
	json_t *datasets = json_object_get(root, "datasets"), *dataset;
	size_t i;

	if (!json_is_array(datasets))
		return "it lists no datasets";
	json_array_foreach(datasets, i, dataset) {
		if (!parse_dataset(catalog, dataset)) {
			catalog_clear(catalog);
			return "a dataset in it is not valid";
		}
	}
	return NULL;
}

struct state_file *
catalog_file_open(const char *state_dir, struct workqueue *workqueue, struct catalog *catalog)
{
	static const struct state_file_type type = {
		.format = FORMAT,
		.json_flags = JSON_REJECT_DUPLICATES,
		.parse = parse_catalog,
		.encode = catalog_file_encode,
		.policy = STATE_FILE_SET_ASIDE,
		.consequence = "datasets must be pinned again",
	};

	return state_file_open(state_dir, FILE_NAME, &type, workqueue, catalog);
}
