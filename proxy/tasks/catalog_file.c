#include "proxy/tasks/catalog_file.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "nfs/path.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define FILE_NAME "datasets.json"
#define FORMAT 1
#define DIGEST_DIGITS 16

static json_t *
encode_pins(const struct catalog *catalog, unsigned slot)
{
	json_t *pins = must(json_array());

	for (size_t i = 0; i < catalog->pin_count; i++) {
		const struct pin_terms *terms = &catalog->pins[i].terms;

		if (catalog->pins[i].slot == slot)
			json_array_append_new(
				pins, must(json_pack("{s:I, s:I, s:s, s:I}", "owner",
						     (json_int_t)terms->owner, "user",
						     (json_int_t)terms->user, "tag", terms->tag,
						     "expires_at", (json_int_t)terms->expires_at)));
	}
	return pins;
}

static json_t *
encode_dataset(const struct catalog *catalog, unsigned slot)
{
	const struct dataset *dataset = &catalog->datasets[slot];
	char path[ESCAPE_SIZE(PATH_MAX)], selection[DIGEST_DIGITS + 1];
	json_t *users = must(json_array());

	snprintf(selection, sizeof(selection), "%016" PRIx64, dataset->name.selection);
	for (size_t i = 0; i < dataset->user_count; i++)
		json_array_append_new(users, json_integer(dataset->users[i]));
	/* clang-format off */
	return must(json_pack("{s:i, s:I, s:s, s:s, s:I, s:I, s:I, s:o, s:o}",
			      "slot", (int)slot,
			      "export", (json_int_t)dataset->name.export_id,
			      "path", escape_string(path, sizeof(path), dataset->name.path),
			      "selection", selection,
			      "files", (json_int_t)dataset->size.files,
			      "bytes", (json_int_t)dataset->size.bytes,
			      "warmed_at", (json_int_t)dataset->warmed_at,
			      "users", users,
			      "pins", encode_pins(catalog, slot)));
	/* clang-format on */
}

char *
catalog_file_encode(const struct catalog *catalog)
{
	json_t *datasets = must(json_array()), *root;
	char *text;

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if (catalog->datasets[slot].name.path != NULL)
			json_array_append_new(datasets, encode_dataset(catalog, slot));
	root = must(json_pack("{s:i, s:o}", "format", FORMAT, "datasets", datasets));
	text = must(json_dumps(root, JSON_INDENT(1)));
	json_decref(root);
	return text;
}

static bool
parse_id(const json_t *json, uint32_t *id)
{
	*id = (uint32_t)json_integer_value(json);
	return json_is_integer(json) && json_integer_value(json) == *id;
}

static bool
parse_pin(struct catalog *catalog, unsigned slot, const json_t *json)
{
	const char *tag = json_string_value(json_object_get(json, "tag"));
	const json_t *expiry = json_object_get(json, "expires_at");
	struct pin_terms terms = { .pinned = true, .expires_at = json_integer_value(expiry) };

	if (catalog->pin_count == CATALOG_MAX_PINS || !json_is_integer(expiry) || tag == NULL ||
	    (*tag != '\0' && !pin_tag_is_valid(tag)) ||
	    !parse_id(json_object_get(json, "owner"), &terms.owner) ||
	    !parse_id(json_object_get(json, "user"), &terms.user))
		return false;
	snprintf(terms.tag, sizeof(terms.tag), "%s", tag);
	catalog->pins[catalog->pin_count++] = (struct dataset_pin){ slot, terms };
	return true;
}

static bool
parse_name(struct dataset_name *name, const json_t *json)
{
	const char *escaped = json_string_value(json_object_get(json, "path"));
	const char *selection = json_string_value(json_object_get(json, "selection"));
	char path[PATH_MAX];

	if (!parse_id(json_object_get(json, "export"), &name->export_id) || escaped == NULL ||
	    !escape_undo(path, sizeof(path), escaped) || !path_normalize(path) ||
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
	dataset->warmed_at = warmed_at;
	json_array_foreach(users, i, element)
		if (!parse_id(element, &dataset->users[dataset->user_count++]))
			return false;
	json_array_foreach(pins, i, element)
		if (!parse_pin(catalog, (unsigned)slot, element))
			return false;
	return true;
}

static const char *
parse_root(struct catalog *catalog, const json_t *root)
{
	json_t *datasets = json_object_get(root, "datasets"), *dataset;
	size_t i;

	if (root == NULL)
		return "it is not JSON";
	if (json_integer_value(json_object_get(root, "format")) != FORMAT)
		return "its format is unknown";
	if (!json_is_array(datasets))
		return "it lists no datasets";
	json_array_foreach(datasets, i, dataset)
		if (!parse_dataset(catalog, dataset))
			return "a dataset in it is not valid";
	return NULL;
}

const char *
catalog_file_parse(struct catalog *catalog, FILE *file)
{
	json_t *root = json_loadf(file, JSON_REJECT_DUPLICATES, NULL);
	const char *error = parse_root(catalog, root);

	if (error != NULL)
		catalog_clear(catalog);
	json_decref(root);
	return error;
}

static char *
encode_catalog(const void *catalog)
{
	return catalog_file_encode(catalog);
}

static void
rename_damaged(const char *path, const char *error)
{
	char *new_path;

	if (asprintf(&new_path, "%s.damaged-%lld", path, (long long)time(NULL)) < 0)
		new_path = NULL;
	if (rename(path, must(new_path)) == 0)
		log_warning("cannot use %s: %s; it is now %s, and datasets must be pinned again",
			    ESCAPED(path), error, ESCAPED(new_path));
	else
		log_warning("cannot use %s: %s, nor rename it: %s; datasets must be pinned again",
			    ESCAPED(path), error, ERROR_TEXT(errno));
	free(new_path);
}

struct state_file *
catalog_file_open(const char *state_dir, struct workqueue *workqueue, struct catalog *catalog)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		const char *error = catalog_file_parse(catalog, file);

		fclose(file);
		if (error != NULL)
			rename_damaged(path, error);
	} else if (errno != ENOENT) {
		rename_damaged(path, ERROR_TEXT(errno));
	}
	return state_file_new(state_dir, FILE_NAME, workqueue, encode_catalog, catalog);
}
