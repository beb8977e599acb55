#include "proxy/trace/filter.h"

#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/control/members.h"

/* The mount decides the export, as for the other commands. */
static const char *
read_path(struct filter *filter, const json_t *json, const struct config *config,
	  const struct export *exports)
{
	const struct config_export *export;
	char mount[PATH_MAX];

	if (!json_is_string(json_object_get(json, "mount")) ||
	    !json_is_string(json_object_get(json, "below")))
		return "\"path\" needs \"mount\" and \"below\"";
	if (!member_read_path(json, mount, filter->path))
		return "the path is too long, or leads above its mount";
	if ((export = config_export_at(config, mount)) == NULL)
		return "the conf file has no export with that path";
	filter->export = &exports[export - config->exports];
	if (strcmp(filter->path, export->name) == 0)
		filter->path[0] = '\0';
	return NULL;
}

const char *
filter_read(struct filter *filter, const json_t *request, const struct config *config,
	    const struct export *exports)
{
	const json_t *uid = json_object_get(request, "uid");
	const json_t *path = json_object_get(request, "path");

	*filter = (struct filter){ .by_user = uid != NULL };
	if (uid != NULL && !member_read_id(uid, &filter->uid))
		return "\"uid\" must be a number from 0 to 4294967295";
	return path != NULL ? read_path(filter, path, config, exports) : NULL;
}

bool
filter_is_set(const struct filter *filter)
{
	return filter->by_user || filter->export != NULL;
}

static enum match
match_site(const struct filter *filter, const struct site *site, struct locator *locator)
{
	const char *directory = locator_directory(locator, site), *rest;

	if (directory == NULL)
		return MATCH_UNSURE;
	if (path_below(directory, filter->path) != NULL)
		return MATCH_YES;
	rest = path_below(filter->path, directory);
	if (site->is_directory || rest == NULL || strchr(rest, '/') != NULL)
		return MATCH_NO;
	if (site->name[0] == '\0')
		return MATCH_UNSURE;
	return strcmp(rest, site->name) == 0 ? MATCH_YES : MATCH_NO;
}

enum match
filter_match(const struct filter *filter, const struct trace_event *event, const struct site *site,
	     struct locator *locator)
{
	enum match from, to;
	struct site target;

	if ((filter->by_user && event->uid != filter->uid) ||
	    (filter->export != NULL && event->export != filter->export))
		return MATCH_NO;
	if (filter->path[0] == '\0')
		return MATCH_YES;
	from = match_site(filter, site, locator);
	if (event->target.directory == 0)
		return from;
	site_of_name(&target, event->export, &event->target);
	to = match_site(filter, &target, locator);
	return MAX(from, to);
}
