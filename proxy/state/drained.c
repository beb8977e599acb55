#include "proxy/state/drained.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define FILE_NAME "drained.json"
#define FORMAT 1

static char *
encode_servers(const void *context)
{
	const struct server_set *set = context;
	json_t *servers = must(json_array()), *json;
	char address[ADDRESS_TEXT_SIZE], *text;

	for (size_t i = 0; i < set->count; i++)
		json_array_append_new(
			servers, json_string(host_list_format_server(&set->servers[i], address)));
	json = must(json_pack("{s:i, s:o}", "format", FORMAT, "servers", servers));
	text = must(json_dumps(json, JSON_INDENT(2)));
	json_decref(json);
	return text;
}

static bool
parse_servers(FILE *file, struct server_set *set)
{
	json_t *json = json_loadf(file, 0, NULL);
	const json_t *servers = json_object_get(json, "servers"), *name;
	bool valid = json_integer_value(json_object_get(json, "format")) == FORMAT &&
		     json_is_array(servers);
	size_t i;

	json_array_foreach(servers, i, name) {
		if (valid && json_is_string(name)) {
			struct config_server server =
				server_set_parse_server(json_string_value(name));

			server_set_add(set, &server);
			free(server.host);
		}
	}
	json_decref(json);
	return valid;
}

struct state_file *
drained_open(const char *state_dir, struct workqueue *workqueue, struct server_set *set)
{
	const char *error = NULL;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		error = parse_servers(file, set) ? NULL : "it is damaged, or of a later release";
		fclose(file);
	} else if (errno != ENOENT) {
		error = "it cannot be opened";
	}
	if (error != NULL)
		log_warning("cannot use %s: %s; no server is drained", ESCAPED(path), error);
	return state_file_new(state_dir, FILE_NAME, workqueue, encode_servers, set);
}
