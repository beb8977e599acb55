#include "proxy/daemon/commands.h"

#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/control/status.h"
#include "proxy/daemon/drains.h"
#include "proxy/daemon/reload.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"
#include "proxy/view/report.h"

static bool
is_root(const struct visitor *visitor)
{
	struct credential asker;

	return visitor_credential(visitor, &asker) && asker.uid == 0;
}

json_t *
commands_status(void *context)
{
	const struct daemon *daemon = context;

	return status_report(&daemon->service, daemon->monitors, daemon->locks, daemon->started_at,
			     clock_now());
}

/* The folders in use are named to root alone. */
static json_t *
report_views(const struct daemon *daemon, const struct visitor *visitor)
{
	json_t *exports = must(json_array());
	bool names = is_root(visitor);

	for (size_t i = 0; i < daemon->service.config->export_count; i++)
		if (!daemon->config->exports[i].retired)
			json_array_append_new(exports,
					      view_report(daemon->pipelines[i].view,
							  daemon->monitors[i], names, clock_now()));
	return must(json_pack("{s:i, s:o}", "format", 1, "exports", exports));
}

static bool
serve_live_change(struct daemon *daemon, struct visitor *visitor, const char *command,
		  const json_t *request)
{
	const char *server = json_string_value(json_object_get(request, "server"));
	bool reloads = strcmp(command, "reload") == 0, drains = strcmp(command, "drain") == 0;

	if (!reloads && !drains && strcmp(command, "resume") != 0)
		return false;
	if (!is_root(visitor))
		visitor_refuse(visitor, "only root may do that");
	else if (reloads)
		reloader_ask(daemon->reloader, visitor);
	else if (server == NULL)
		visitor_refuse(visitor, "the request needs a \"server\"");
	else if (drains)
		drains_drain(daemon->drains, visitor, server);
	else
		drains_resume(daemon->drains, visitor, server);
	return true;
}

bool
commands_serve(void *context, struct visitor *visitor, const char *command, const json_t *request)
{
	struct daemon *daemon = context;

	if (strcmp(command, "status") == 0)
		visitor_reply(visitor, commands_status(daemon));
	else if (strcmp(command, "view") == 0)
		visitor_reply(visitor, report_views(daemon, visitor));
	else
		return serve_live_change(daemon, visitor, command, request) ||
		       tracer_serve(daemon->service.tracer, visitor, command, request) ||
		       tasks_serve(daemon->tasks, visitor, command, request);
	return true;
}
