#include "proxy/trace/trace_filter.h"

#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"

const char *
trace_filter_parse(struct trace_filter *filter, const json_t *request,
		   const struct active_config *active)
{
	const json_t *uid = json_object_get(request, "uid");
	const json_t *path = json_object_get(request, "path");
	const struct config_export *export;
	char mount[PATH_MAX];

	*filter = (struct trace_filter){ .by_user = uid != NULL };
	if (uid != NULL && !control_args_parse_id(uid, &filter->uid))
		return "\"uid\" must be a number from 0 to 4294967295";
	if (path == NULL)
		return NULL;
	if (!json_is_string(json_object_get(path, "mount")) ||
	    !json_is_string(json_object_get(path, "below")))
		return "\"path\" needs \"mount\" and \"below\"";
	if (!control_args_parse_path(path, mount, filter->path))
		return "the path is too long, or leads above its mount";
	/* The mount selects the export, as it does for the other commands. */
	if ((export = config_find_export(active->config, mount)) == NULL)
		return "the conf file has no export with that path";
	filter->export = &active->exports[export - active->config->exports];
	if (strcmp(filter->path, export->name) == 0)
		filter->path[0] = '\0';
	return NULL;
}

bool
trace_filter_is_set(const struct trace_filter *filter)
{
	return filter->by_user || filter->export != NULL;
}

static enum trace_match
match_location(const struct trace_filter *filter, const struct path_location *location,
	       struct path_lookup *lookup)
{
	const char *dir = path_lookup_dir(lookup, location), *rest;

	if (dir == NULL)
		return MATCH_UNKNOWN;
	if (path_below(dir, filter->path) != NULL)
		return MATCH_YES;
	rest = path_below(filter->path, dir);
	if (location->is_dir || rest == NULL || strchr(rest, '/') != NULL)
		return MATCH_NO;
	if (location->name[0] == '\0')
		return MATCH_UNKNOWN;
	return strcmp(rest, location->name) == 0 ? MATCH_YES : MATCH_NO;
}

enum trace_match
trace_filter_match(const struct trace_filter *filter, const struct trace_event *event,
		   const struct path_location *location, struct path_lookup *lookup)
{
	enum trace_match from, to;
	struct path_location target;

	if ((filter->by_user && event->uid != filter->uid) ||
	    (filter->export != NULL && event->export != filter->export))
		return MATCH_NO;
	if (filter->path[0] == '\0')
		return MATCH_YES;
	from = match_location(filter, location, lookup);
	if (event->target.dir == 0)
		return from;
	path_location_from_name(&target, event->export, &event->target);
	to = match_location(filter, &target, lookup);
	return MAX(from, to);
}
