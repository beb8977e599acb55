#include "proxy/state/export_record.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/state_file.h"

/* A host name can keep resolving to new addresses. Beyond this many, the oldest is dropped. */
#define MAX_TRUST_ENTRIES 1024

static const char *const trust_names[] = {
	[TRUST_PRESUMED] = "presumed",
	[TRUST_CONFIRMED] = "confirmed",
	[TRUST_WITHDREW] = "withdrew",
	[TRUST_DIFFERED] = "differed",
};

static bool
is_hex(const char *text, size_t max_digits)
{
	size_t digits = strlen(text);

	return digits % 2 == 0 && digits <= max_digits &&
	       strspn(text, "0123456789abcdef") == digits;
}

static bool
parse_root(struct identity *root, json_t *json)
{
	const char *handle, *fsid, *fileid, *path = "";

	if (json_unpack(json, "{s:s, s:s, s:s, s?s}", "handle", &handle, "fsid", &fsid, "fileid",
			&fileid, "path", &path) != 0 ||
	    !escape_undo(root->path, sizeof(root->path), path) ||
	    !handle_parse(&root->handle, handle) || !is_hex(fsid, 16) || !is_hex(fileid, 16))
		return false;
	root->fsid = strtoull(fsid, NULL, 16);
	root->fileid = strtoull(fileid, NULL, 16);
	return true;
}

static bool
parse_former_roots(struct former_roots *former, json_t *json)
{
	size_t index;
	json_t *text;

	former->count = json_array_size(json);
	if (!json_is_array(json) || former->count > FORMER_ROOTS_MAX)
		return false;
	json_array_foreach(json, index, text)
		if (!json_is_string(text) ||
		    !handle_parse(&former->handles[index], json_string_value(text)))
			return false;
	return true;
}

void
export_record_add_template(struct export_record *record, struct handle_template template)
{
	assert(record->tag.template_count < HANDLE_MAX_TEMPLATES);
	if (record->templates == NULL)
		record->tag.templates = record->templates =
			must(calloc(HANDLE_MAX_TEMPLATES, sizeof(template)));
	record->templates[record->tag.template_count++] = template;
}

static bool
parse_template(struct export_record *record, json_t *json)
{
	struct handle_template template = { 0 };
	const char *handle;
	json_int_t key;

	if (json_unpack(json, "{s:I, s:s}", "key", &key, "handle", &handle) != 0 || key < 0 ||
	    key > UINT16_MAX || handle_find_template(record->tag, (uint16_t)key) != NULL ||
	    !handle_parse(&template.handle, handle) || template.handle.size < HANDLE_LONG_MIN)
		return false;
	template.key = (uint16_t)key;
	export_record_add_template(record, template);
	return true;
}

static bool
parse_templates(struct export_record *record, json_t *json)
{
	size_t index;
	json_t *item;

	if (!json_is_array(json) || json_array_size(json) > HANDLE_MAX_TEMPLATES)
		return false;
	json_array_foreach(json, index, item) {
		if (!parse_template(record, item)) {
			free(record->templates);
			return false;
		}
	}
	return true;
}

const char *
export_record_parse(struct export_record *record, json_t *json)
{
	json_int_t id, slot, bare_size;
	json_t *servers, *root = NULL, *former = NULL, *trust = NULL, *mounts = NULL;
	json_t *templates = json_object_get(json, "templates");
	const char *name, *path;

	*record = (struct export_record){ 0 };
	if (json_unpack(json, "{s:s, s:s, s:o, s:I, s:I, s:I, s?o, s?o, s?o, s?o}", "name", &name,
			"path", &path, "servers", &servers, "id", &id, "slot", &slot, "bare_size",
			&bare_size, "root", &root, "former_roots", &former, "standings", &trust,
			"mounts", &mounts) != 0)
		return "a field is missing";
	if (id < 0 || id > HANDLE_ID_MASK || slot < 0 || slot >= HANDLE_SLOTS ||
	    (bare_size != 0 && (bare_size < HANDLE_BARE_MIN || bare_size > NFS3_FHSIZE)))
		return "a number is out of range";
	record->tag = (struct handle_tag){ .id = (uint32_t)id,
					   .slot = (uint8_t)slot,
					   .bare_size = (uint8_t)bare_size };
	record->identified = root != NULL;
	if (root != NULL && !parse_root(&record->root, root))
		return "its root is damaged";
	if (former != NULL && !parse_former_roots(&record->former, former))
		return "its former roots are damaged";
	if (trust != NULL && !json_is_object(trust))
		return "its standings are damaged";
	if (templates != NULL && !parse_templates(record, templates))
		return "its templates are damaged";
	record->trust = json_incref(trust);
	record->mounts = json_incref(mounts);
	record->names =
		must(json_pack("{s:s, s:s, s:O}", "name", name, "path", path, "servers", servers));
	return NULL;
}

void
export_record_clear(struct export_record *record)
{
	json_decref(record->names);
	json_decref(record->trust);
	json_decref(record->mounts);
	free(record->templates);
}

static json_t *
format_former_roots(const struct former_roots *former)
{
	json_t *json = must(json_array());
	char text[HANDLE_TEXT_SIZE];

	for (size_t i = 0; i < former->count; i++)
		json_array_append_new(json, json_string(handle_format(&former->handles[i], text)));
	return json;
}

static json_t *
format_templates(struct handle_tag tag)
{
	json_t *json = must(json_array());
	char text[HANDLE_TEXT_SIZE];

	for (size_t i = 0; i < tag.template_count; i++)
		json_array_append_new(
			json, must(json_pack("{s:i, s:s}", "key", tag.templates[i].key, "handle",
					     handle_format(&tag.templates[i].handle, text))));
	return json;
}

static json_t *
format_root(const struct identity *root)
{
	char text[HANDLE_TEXT_SIZE], path[ESCAPE_SIZE(CONFIG_MAX_PATH)];

	escape_string(path, sizeof(path), root->path);
	return json_pack("{s:s, s:o, s:o, s:s*}", "handle", handle_format(&root->handle, text),
			 "fsid", json_sprintf("%016" PRIx64, root->fsid), "fileid",
			 json_sprintf("%016" PRIx64, root->fileid), "path",
			 path[0] != '\0' ? path : NULL);
}

char *
export_record_format(const struct export_record *record)
{
	json_t *json = must(json_pack("{s:I, s:i, s:i}", "id", (json_int_t)record->tag.id, "slot",
				      record->tag.slot, "bare_size", record->tag.bare_size));

	json_object_update(json, record->names);
	if (record->identified)
		json_object_set_new(json, "root", must(format_root(&record->root)));
	if (record->tag.template_count > 0)
		json_object_set_new(json, "templates", format_templates(record->tag));
	if (record->former.count > 0)
		json_object_set_new(json, "former_roots", format_former_roots(&record->former));
	if (record->trust != NULL)
		json_object_set(json, "standings", record->trust);
	if (json_array_size(record->mounts) > 0)
		json_object_set(json, "mounts", record->mounts);
	return state_file_encode(EXPORT_RECORD_FORMAT, json, 2);
}

bool
export_record_set_names(struct export_record *record, const struct config_export *config)
{
	json_t *servers = must(json_array()), *old = record->names;
	char text[ADDRESS_TEXT_SIZE];
	bool changed;

	for (size_t i = 0; i < config->server_count; i++)
		json_array_append_new(
			servers, json_string(host_list_format_server(&config->servers[i], text)));
	record->names = must(json_pack("{s:s, s:s, s:o}", "name", config->name, "path",
				       config->path, "servers", servers));
	changed = !json_equal(old, record->names);
	json_decref(old);
	return changed;
}

static bool
string_equals(const json_t *json, const char *text)
{
	return json_is_string(json) && strcmp(json_string_value(json), text) == 0;
}

const char *
export_record_name(const struct export_record *record)
{
	return json_string_value(json_object_get(record->names, "name"));
}

enum server_trust
export_record_trust(const struct export_record *record, const char *server)
{
	for (enum server_trust trust = TRUST_PRESUMED; trust <= TRUST_DIFFERED; trust++)
		if (string_equals(json_object_get(record->trust, server), trust_names[trust]))
			return trust;
	return TRUST_NONE;
}

static const char *
oldest_server(const struct export_record *record)
{
	return json_object_iter_key(json_object_iter(record->trust));
}

bool
export_record_set_trust(struct export_record *record, const char *server, enum server_trust trust)
{
	assert(trust != TRUST_NONE);
	if (export_record_trust(record, server) == trust)
		return false;
	if (record->trust == NULL)
		record->trust = must(json_object());
	/* Either all servers are presumed or none is, so checking the first is enough. */
	if (trust != TRUST_PRESUMED && json_object_size(record->trust) > 0 &&
	    export_record_trust(record, oldest_server(record)) == TRUST_PRESUMED)
		json_object_clear(record->trust);
	json_object_set_new(record->trust, server, json_string(trust_names[trust]));
	if (json_object_size(record->trust) > MAX_TRUST_ENTRIES)
		json_object_del(record->trust, oldest_server(record));
	return true;
}

void
export_record_presume_servers(struct export_record *record)
{
	json_t *server;
	size_t index;

	if (!record->identified || record->trust != NULL)
		return;
	json_array_foreach(json_object_get(record->names, "servers"), index, server)
		if (json_is_string(server))
			export_record_set_trust(record, json_string_value(server), TRUST_PRESUMED);
}

static bool
lists_server(const struct export_record *record, const char *text)
{
	json_t *server;
	size_t index;

	json_array_foreach(json_object_get(record->names, "servers"), index, server)
		if (string_equals(server, text))
			return true;
	return false;
}

bool
export_record_has_unlisted_presumed(const struct export_record *record)
{
	const char *server;
	json_t *value;

	json_object_foreach(record->trust, server, value)
		if (string_equals(value, trust_names[TRUST_PRESUMED]) &&
		    !lists_server(record, server))
			return true;
	return false;
}

bool
export_record_matches(const struct export_record *record, const struct config_export *config)
{
	return strcmp(export_record_name(record), config->name) == 0 &&
	       string_equals(json_object_get(record->names, "path"), config->path);
}

bool
export_record_matches_renamed(const struct export_record *record,
			      const struct config_export *config)
{
	char text[ADDRESS_TEXT_SIZE];

	if (!string_equals(json_object_get(record->names, "path"), config->path))
		return false;
	for (size_t i = 0; i < config->server_count; i++)
		if (lists_server(record, host_list_format_server(&config->servers[i], text)))
			return true;
	return false;
}
