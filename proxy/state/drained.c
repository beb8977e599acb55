#include "proxy/state/drained.h"

#include <stdlib.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/memory.h"

#define FORMAT 1

static char *
encode_servers(const void *context)
{
	const struct server_set *set = context;
	json_t *servers = must(json_array());
	char address[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < set->count; i++)
		json_array_append_new(
			servers, json_string(host_list_format_server(&set->servers[i], address)));
	return state_file_encode(FORMAT, must(json_pack("{s:o}", "servers", servers)), 2);
}

static const char *
parse_servers(void *context, json_t *json)
{
	const json_t *servers = json_object_get(json, "servers"), *name;
	struct server_set *set = context;
	size_t i;

	if (!json_is_array(servers))
		return "it has no list of servers";
	json_array_foreach(servers, i, name) {
		if (json_is_string(name)) {
			struct config_server server =
				server_set_parse_server(json_string_value(name));

			server_set_add(set, &server);
			free(server.host);
		}
	}
	return NULL;
}

struct state_file *
drained_open(const char *state_dir, struct workqueue *workqueue, struct server_set *set)
{
	static const struct state_file_type type = {
		.format = FORMAT,
		.parse = parse_servers,
		.encode = encode_servers,
		.policy = STATE_FILE_WARN,
		.consequence = "no server is drained",
	};

	return state_file_open(state_dir, "drained.json", &type, workqueue, set);
}
