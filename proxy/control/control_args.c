#include "proxy/control/control_args.h"

#include "nfs/path.h"
#include "proxy/lib/escape.h"

bool
control_args_parse_id(const json_t *json, uint32_t *id)
{
	json_int_t value = json_integer_value(json);

	*id = (uint32_t)value;
	return json_is_integer(json) && value == *id;
}

static bool
parse_component(const json_t *json, char path[PATH_MAX])
{
	path[0] = '/';
	return json_is_string(json) &&
	       escape_undo(path + 1, PATH_MAX - 1, json_string_value(json)) &&
	       path_normalize(path + 1);
}

bool
control_args_parse_path(const json_t *json, char mount[PATH_MAX], char path[PATH_MAX])
{
	char below[PATH_MAX];

	return parse_component(json_object_get(json, "mount"), mount) &&
	       parse_component(json_object_get(json, "below"), below) &&
	       snprintf(path, PATH_MAX, "%s%s", mount, below) < PATH_MAX &&
	       path_normalize(path + 1);
}
