#include "proxy/state/entry.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/config/hosts.h"

#define FORMAT 1

/* A host name can have ever new addresses. Past this, the oldest is forgotten. */
#define MAX_STANDINGS 1024

static const char *const standing_words[] = {
	[STANDING_PRESUMED] = "presumed",
	[STANDING_CONFIRMED] = "confirmed",
	[STANDING_WITHDREW] = "withdrew",
	[STANDING_DIFFERED] = "differed",
};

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

const char *
entry_parse(struct entry *entry, json_t *json)
{
	json_int_t format, id, slot, bare_size;
	json_t *root = NULL, *servers, *former = json_object_get(json, "former_roots");
	json_t *standings = json_object_get(json, "standings");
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
	if (former != NULL && !parse_former_roots(&entry->former, former))
		return "its former roots are damaged";
	if (standings != NULL && !json_is_object(standings))
		return "its standings are damaged";
	entry->standings = json_incref(standings);
	entry->mounts = json_incref(json_object_get(json, "mounts"));
	entry->names =
		must(json_pack("{s:s, s:s, s:O}", "name", name, "path", path, "servers", servers));
	return NULL;
}

void
entry_clear(struct entry *entry)
{
	json_decref(entry->names);
	json_decref(entry->standings);
	json_decref(entry->mounts);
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
	if (entry->former.count > 0)
		json_object_set_new(json, "former_roots", format_former_roots(&entry->former));
	if (entry->standings != NULL)
		json_object_set(json, "standings", entry->standings);
	if (json_array_size(entry->mounts) > 0)
		json_object_set(json, "mounts", entry->mounts);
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

static enum server_standing
standing_in(const json_t *word)
{
	for (enum server_standing standing = STANDING_PRESUMED; standing <= STANDING_DIFFERED;
	     standing++)
		if (is_text(word, standing_words[standing]))
			return standing;
	return STANDING_NONE;
}

enum server_standing
entry_standing(const struct entry *entry, const char *server)
{
	return standing_in(json_object_get(entry->standings, server));
}

static const char *
oldest_server(const struct entry *entry)
{
	return json_object_iter_key(json_object_iter(entry->standings));
}

bool
entry_set_standing(struct entry *entry, const char *server, enum server_standing standing)
{
	assert(standing != STANDING_NONE);
	if (entry_standing(entry, server) == standing)
		return false;
	if (entry->standings == NULL)
		entry->standings = must(json_object());
	/* Either all are presumed, or none is. */
	if (standing != STANDING_PRESUMED && json_object_size(entry->standings) > 0 &&
	    entry_standing(entry, oldest_server(entry)) == STANDING_PRESUMED)
		json_object_clear(entry->standings);
	json_object_set_new(entry->standings, server, json_string(standing_words[standing]));
	if (json_object_size(entry->standings) > MAX_STANDINGS)
		json_object_del(entry->standings, oldest_server(entry));
	return true;
}

void
entry_presume_servers(struct entry *entry)
{
	json_t *server;
	size_t index;

	if (!entry->identified || entry->standings != NULL)
		return;
	json_array_foreach(json_object_get(entry->names, "servers"), index, server)
		if (json_is_string(server))
			entry_set_standing(entry, json_string_value(server), STANDING_PRESUMED);
}

static bool
lists_server(const struct entry *entry, const char *text)
{
	json_t *server;
	size_t index;

	json_array_foreach(json_object_get(entry->names, "servers"), index, server)
		if (is_text(server, text))
			return true;
	return false;
}

bool
entry_lacks_presumed(const struct entry *entry)
{
	const char *server;
	json_t *word;

	json_object_foreach(entry->standings, server, word)
		if (standing_in(word) == STANDING_PRESUMED && !lists_server(entry, server))
			return true;
	return false;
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

	if (!is_text(json_object_get(entry->names, "path"), config->path))
		return false;
	for (size_t i = 0; i < config->server_count; i++)
		if (lists_server(entry, hosts_format(&config->servers[i], text)))
			return true;
	return false;
}
