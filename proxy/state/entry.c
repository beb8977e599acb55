#include "proxy/state/entry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/config/hosts.h"

#define FORMAT 1

static bool
is_hex(const char *text, size_t most_digits)
{
	size_t digits = strlen(text);

	return digits % 2 == 0 && digits <= most_digits &&
	       strspn(text, "0123456789abcdef") == digits;
}

static bool
parse_root(struct identity *root, json_t *json)
{
	const char *handle, *fsid, *fileid;

	if (json_unpack(json, "{s:s, s:s, s:s}", "handle", &handle, "fsid", &fsid, "fileid",
			&fileid) != 0 ||
	    !handle_parse(&root->handle, handle) || !is_hex(fsid, 16) || !is_hex(fileid, 16))
		return false;
	root->fsid = strtoull(fsid, NULL, 16);
	root->fileid = strtoull(fileid, NULL, 16);
	return true;
}

const char *
entry_parse(struct entry *entry, json_t *json)
{
	json_int_t format, id, slot, bare_size;
	json_t *root = NULL, *servers;
	const char *name, *path;

	*entry = (struct entry){ 0 };
	if (json_unpack(json, "{s:I}", "format", &format) != 0)
		return "it has no format number";
	if (format != FORMAT)
		return "its format is that of a later release";
	if (json_unpack(json, "{s:s, s:s, s:o, s:I, s:I, s:I, s?o}", "name", &name, "path", &path,
			"servers", &servers, "id", &id, "slot", &slot, "bare_size", &bare_size,
			"root", &root) != 0)
		return "a field is missing";
	if (id < 0 || id > HANDLE_ID_MASK || slot < 0 || slot >= HANDLE_SLOTS ||
	    (bare_size != 0 && (bare_size < HANDLE_BARE_MIN || bare_size > NFS3_FHSIZE)))
		return "a number is out of range";
	entry->tag = (struct handle_tag){ (uint32_t)id, (uint8_t)slot, (uint8_t)bare_size };
	entry->identified = root != NULL;
	if (root != NULL && !parse_root(&entry->root, root))
		return "its root is damaged";
	entry->names =
		must(json_pack("{s:s, s:s, s:O}", "name", name, "path", path, "servers", servers));
	return NULL;
}

static json_t *
format_root(const struct identity *root)
{
	char handle[HANDLE_TEXT_SIZE], fsid[17], fileid[17];

	handle_format(&root->handle, handle);
	snprintf(fsid, sizeof(fsid), "%016" PRIx64, root->fsid);
	snprintf(fileid, sizeof(fileid), "%016" PRIx64, root->fileid);
	return json_pack("{s:s, s:s, s:s}", "handle", handle, "fsid", fsid, "fileid", fileid);
}

char *
entry_format(const struct entry *entry)
{
	json_t *json = must(json_pack("{s:i, s:I, s:i, s:i}", "format", FORMAT, "id",
				      (json_int_t)entry->tag.id, "slot", entry->tag.slot,
				      "bare_size", entry->tag.bare_size));
	char *text;

	json_object_update(json, entry->names);
	if (entry->identified)
		json_object_set_new(json, "root", must(format_root(&entry->root)));
	text = must(json_dumps(json, JSON_INDENT(2)));
	json_decref(json);
	return text;
}

void
entry_set_names(struct entry *entry, const struct config_export *config)
{
	json_t *servers = must(json_array());
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < config->server_count; i++)
		json_array_append_new(servers,
				      json_string(hosts_format(&config->servers[i], text)));
	json_decref(entry->names);
	entry->names = must(json_pack("{s:s, s:s, s:o}", "name", config->name, "path", config->path,
				      "servers", servers));
}

static bool
is_text(const json_t *json, const char *text)
{
	return json_is_string(json) && strcmp(json_string_value(json), text) == 0;
}

const char *
entry_name(const struct entry *entry)
{
	return json_string_value(json_object_get(entry->names, "name"));
}

bool
entry_matches(const struct entry *entry, const struct config_export *config)
{
	return strcmp(entry_name(entry), config->name) == 0 &&
	       is_text(json_object_get(entry->names, "path"), config->path);
}

bool
entry_resembles(const struct entry *entry, const struct config_export *config)
{
	char text[ADDRESS_TEXT_SIZE];
	json_t *server;
	size_t index;

	if (!is_text(json_object_get(entry->names, "path"), config->path))
		return false;
	json_array_foreach(json_object_get(entry->names, "servers"), index, server)
		for (size_t i = 0; i < config->server_count; i++)
			if (is_text(server, hosts_format(&config->servers[i], text)))
				return true;
	return false;
}
