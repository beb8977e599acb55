#include "proxy/locks/records.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/locks/logbook.h"
#include "proxy/locks/posts.h"
#include "proxy/state/keepsake.h"

#define FILE_NAME "locks.jsonl"
#define FORMAT 1

static void
print_range(json_t *list, struct range range)
{
	json_array_append_new(
		list, must(json_pack("[I, I, b]", (json_int_t)range.first, (json_int_t)range.last,
				     range.mode == MODE_EXCLUSIVE)));
}

static json_t *
print_caller(const struct credential *caller)
{
	char machine[ESCAPE_SIZE(CREDENTIAL_MAX_MACHINE)];
	json_t *groups;

	if (caller->anonymous)
		return json_null();
	groups = must(json_array());
	for (uint32_t i = 0; i < caller->group_count; i++)
		json_array_append_new(groups, json_integer(caller->groups[i]));
	return json_pack("{s:I, s:I, s:o, s:s}", "uid", (json_int_t)caller->uid, "gid",
			 (json_int_t)caller->gid, "groups", groups, "machine",
			 escape_string(machine, sizeof(machine), caller->machine));
}

static json_t *
print_owner(const struct holding *holding)
{
	if (holding->ownerless)
		return json_null();
	return json_pack("{s:I, s:I, s:b}", "svid", (json_int_t)holding->owner.svid, "digest",
			 (json_int_t)holding->owner.digest, "ipv6", holding->owner.ipv6);
}

static char *
print_holding(const struct holding *holding)
{
	const struct endpoints *endpoints = &holding->post->line.endpoints;
	char handle[HANDLE_TEXT_SIZE], nas_handle[HANDLE_TEXT_SIZE], local[ADDRESS_TEXT_SIZE],
		server[ADDRESS_TEXT_SIZE], *text;
	json_t *held = must(json_array()), *waits = must(json_array()), *json;
	const struct petition *wait;

	for (size_t i = 0; i < holding->held.count; i++)
		print_range(held, holding->held.each[i]);
	TAILQ_FOREACH(wait, &holding->waits, entry)
		print_range(waits, wait->range);
	/* clang-format off */
	json = must(json_pack("{s:I, s:I, s:s, s:s, s:s, s:s, s:i, s:o, s:o, s:o, s:o}",
			      "svid", (json_int_t)holding->svid,
			      "export", (json_int_t)holding->file->export,
			      "handle", handle_format(&holding->file->handle, handle),
			      "nas_handle", handle_format(&holding->file->nas_handle, nas_handle),
			      "local", address_format(&endpoints->local, local),
			      "server", address_format(&endpoints->server, server),
			      "state", (int)holding->state,
			      "caller", print_caller(&holding->caller),
			      "owner", print_owner(holding),
			      "held", held,
			      "waits", waits));
	/* clang-format on */
	text = must(json_dumps(json, JSON_COMPACT));
	json_decref(json);
	return text;
}

static void
print_all(void *context, struct evbuffer *out)
{
	const struct desk *desk = context;
	const struct holding *holding;

	evbuffer_add_printf(out, "{\"format\":%d,\"boot\":\"%016" PRIx64 "\"}\n", FORMAT,
			    shm_file_boot_id());
	TAILQ_FOREACH(holding, &desk->holdings, entry) {
		if (holding->listed) {
			char *line = print_holding(holding);

			evbuffer_add_printf(out, "%s\n", line);
			free(line);
		}
	}
}

static void
on_saved(void *argument)
{
	struct holding *holding = argument;

	holding->activity = ACTIVITY_NONE;
	holding_poke(holding);
}

void
records_save(struct holding *holding)
{
	char *line = print_holding(holding);
	bool sync = !holding->lasting;

	holding->listed = holding->lasting = true;
	holding->unsaved = false;
	holding->activity = ACTIVITY_SAVING;
	logbook_add(holding->desk->logbook, line, sync, on_saved, holding);
	free(line);
}

void
records_strike(struct holding *holding)
{
	char line[sizeof("{\"svid\":4294967295}")];

	if (!holding->listed)
		return;
	holding->listed = false;
	snprintf(line, sizeof(line), "{\"svid\":%" PRIu32 "}", holding->svid);
	logbook_add(holding->desk->logbook, line, false, NULL, NULL);
}

static bool
parse_range(struct range *range, json_t *json)
{
	json_int_t first, last;
	int exclusive;

	if (json_unpack(json, "[I, I, b]", &first, &last, &exclusive) != 0 || first < 0 ||
	    last < first)
		return false;
	*range = (struct range){ (uint64_t)first, (uint64_t)last,
				 exclusive ? MODE_EXCLUSIVE : MODE_SHARED };
	return true;
}

static bool
parse_caller(struct credential *caller, json_t *json)
{
	json_int_t uid, gid;
	const char *machine;
	json_t *groups;

	*caller = (struct credential){ .anonymous = json_is_null(json) };
	if (caller->anonymous)
		return true;
	if (json_unpack(json, "{s:I, s:I, s:o, s:s}", "uid", &uid, "gid", &gid, "groups", &groups,
			"machine", &machine) != 0 ||
	    json_array_size(groups) > CREDENTIAL_MAX_GROUPS)
		return false;
	caller->uid = (uint32_t)uid;
	caller->gid = (uint32_t)gid;
	for (; caller->group_count < json_array_size(groups); caller->group_count++)
		caller->groups[caller->group_count] =
			(uint32_t)json_integer_value(json_array_get(groups, caller->group_count));
	return escape_undo(caller->machine, sizeof(caller->machine), machine);
}

static bool
parse_owner(struct owner *owner, json_t *json)
{
	json_int_t svid, digest;
	int ipv6;

	if (json_unpack(json, "{s:I, s:I, s:b}", "svid", &svid, "digest", &digest, "ipv6", &ipv6) !=
	    0)
		return false;
	*owner = (struct owner){ (uint32_t)svid, (uint32_t)digest, ipv6 != 0 };
	return true;
}

static void
restore_ranges(struct holding *holding, json_t *held, json_t *waits)
{
	struct petition wait = { .proc = PROC_NLM_LOCK,
				 .blocking = true,
				 .state = holding->state,
				 .caller = holding->caller };
	struct range range;
	json_t *json;
	size_t i;

	json_array_foreach(held, i, json)
		if (parse_range(&range, json))
			ranges_put(&holding->held, range);
	json_array_foreach(waits, i, json)
		if (parse_range(&wait.range, json))
			petition_move_to_waits(petition_add(holding, &wait));
}

static bool
restore_holding(struct desk *desk, json_t *json, bool same_boot)
{
	const char *handle, *nas_handle, *local, *server;
	json_t *caller_json, *owner_json, *held, *waits;
	struct locked_file file = { 0 };
	struct endpoints endpoints;
	struct credential caller;
	struct holding *holding;
	struct owner owner;
	json_int_t svid, export;
	int state;

	if (json_unpack(json, "{s:I, s:I, s:s, s:s, s:s, s:s, s:i, s:o, s:o, s:o, s:o}", "svid",
			&svid, "export", &export, "handle", &handle, "nas_handle", &nas_handle,
			"local", &local, "server", &server, "state", &state, "caller", &caller_json,
			"owner", &owner_json, "held", &held, "waits", &waits) != 0 ||
	    !handle_parse(&file.handle, handle) || !handle_parse(&file.nas_handle, nas_handle) ||
	    !address_parse(&endpoints.local, local) || !address_parse(&endpoints.server, server) ||
	    !parse_caller(&caller, caller_json))
		return false;
	file.export = (uint32_t) export;
	holding = holding_new(desk, desk_file(desk, &file),
			      same_boot && parse_owner(&owner, owner_json) ? &owner : NULL);
	if (holding == NULL)
		return false;
	holding_set_post(holding, posts_get(desk, file.export, &endpoints));
	holding->svid = (uint32_t)svid;
	holding->state = state;
	holding->caller = caller;
	holding->listed = holding->lasting = true;
	if (!holding->ownerless)
		restore_ranges(holding, held, waits);
	holding_set_anchor(holding, holding->held.count > 0);
	holding_doubt(holding, WHOLE_FILE);
	holding_poke(holding);
	return true;
}

/* Returns the last line of each svid that is not struck. A crash may have cut off the very last. */
static json_t *
read_lines(FILE *file, size_t *damaged)
{
	json_t *latest = must(json_object());
	char *line = NULL, key[sizeof("-9223372036854775808")];
	size_t room = 0;
	ssize_t size;

	while ((size = getline(&line, &room, file)) > 0 && line[size - 1] == '\n') {
		json_t *json = json_loadb(line, (size_t)size, 0, NULL);
		const json_t *svid = json_object_get(json, "svid");

		snprintf(key, sizeof(key), "%lld", json_integer_value(svid));
		if (!json_is_integer(svid))
			++*damaged;
		else if (json_object_size(json) == 1)
			json_object_del(latest, key);
		else
			json_object_set(latest, key, json);
		json_decref(json);
	}
	free(line);
	return latest;
}

static const char *
read_header(FILE *file, uint64_t *boot)
{
	char line[256];
	json_t *json = fgets(line, sizeof(line), file) != NULL ? json_loads(line, 0, NULL) : NULL;
	const char *text = json_string_value(json_object_get(json, "boot")), *fault = NULL;

	if (json_integer_value(json_object_get(json, "format")) > FORMAT)
		fault = "its format is that of a later release";
	else if (text == NULL)
		fault = "it is damaged";
	else
		*boot = strtoull(text, NULL, 16);
	json_decref(json);
	return fault;
}

const char *
records_read(struct desk *desk, FILE *file, uint64_t boot)
{
	uint64_t its_boot;
	const char *fault = read_header(file, &its_boot), *key;
	size_t damaged = 0;
	json_t *latest, *json;

	if (fault != NULL)
		return fault;
	latest = read_lines(file, &damaged);
	json_object_foreach(latest, key, json)
		damaged += !restore_holding(desk, json, its_boot == boot);
	json_decref(latest);
	if (its_boot != boot && desk->holding_count > 0)
		log_info("releasing the locks from before this host restarted: %u",
			 desk->holding_count);
	/* After a loss of power, that is usual for the lines that were not synced. */
	if (its_boot == boot && damaged > 0)
		log_error("lines of " FILE_NAME
			  " that are damaged: %zu; the NAS may keep their locks",
			  damaged);
	return ferror(file) ? "it cannot be read" : NULL;
}

bool
records_open(struct desk *desk, const char *state_dir)
{
	const char *fault = NULL;
	char path[PATH_MAX];
	FILE *file;

	desk->logbook = logbook_new(desk->base, state_dir, FILE_NAME, print_all, desk);
	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		fault = records_read(desk, file, shm_file_boot_id());
		fclose(file);
	} else if (errno != ENOENT) {
		fault = "it cannot be opened";
	}
	if (fault != NULL)
		log_error("cannot use %s: %s; if you remove it, clear this host's locks on the NAS",
			  ESCAPED(path), fault);
	return fault == NULL;
}
