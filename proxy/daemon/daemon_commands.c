#include "proxy/daemon/daemon_commands.h"

#include <string.h>

#include "proxy/admin/status_report.h"
#include "proxy/admin/view_report.h"
#include "proxy/daemon/drain.h"
#include "proxy/daemon/reload.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/tasks.h"
#include "proxy/trace/tracer.h"

static bool
is_root(const struct control_conn *conn)
{
	struct credential peer;

	return control_conn_credential(conn, &peer) && peer.uid == 0;
}

static json_t *
report_status(const struct daemon *daemon, bool with_paths)
{
	struct status_source source = { .active = &daemon->active,
					.budget = &daemon->budget,
					.stats = &daemon->stats,
					.meta = daemon->meta,
					.blocks = daemon->blocks,
					.cluster = daemon->cluster,
					.kernel_caches = daemon->kernel_caches,
					.limits = daemon->limits,
					.locks = daemon->locks,
					.tasks = daemon->tasks,
					.rule_paths = daemon->rule_paths,
					.started_at = daemon->started_at,
					.with_paths = with_paths };

	for (size_t i = 0; i < daemon->config->export_count; i++) {
		const struct pipeline *pipeline = &daemon->pipelines[i];

		source.exports[i] =
			(struct status_export){ daemon->monitors[i], pipeline->unstable,
						pipeline->file_names, pipeline->coherence };
	}
	return status_report(&source, clock_now());
}

json_t *
daemon_commands_status(void *context)
{
	return report_status(context, false);
}

static json_t *
report_views(const struct daemon *daemon, bool with_paths)
{
	json_t *exports = must(json_array());

	for (size_t i = 0; i < daemon->config->export_count; i++)
		if (!daemon->config->exports[i].retired)
			json_array_append_new(
				exports, view_report(daemon->pipelines[i].view, daemon->monitors[i],
						     daemon->config, daemon->rule_paths, with_paths,
						     clock_now()));
	return must(json_pack("{s:i, s:o}", "format", 1, "exports", exports));
}

static void
recheck_nodes(struct daemon *daemon, struct control_conn *conn)
{
	for (size_t i = 0; i < daemon->config->export_count; i++) {
		if (coherence_is_broken(daemon->pipelines[i].coherence))
			log_info("%s: its nodes are assumed to be coherent again",
				 ESCAPED(daemon->config->exports[i].name));
		coherence_reset(daemon->pipelines[i].coherence);
	}
	control_conn_reply(conn, must(json_pack("{s:{}}", "result")));
}

static bool
require_root(struct control_conn *conn)
{
	if (is_root(conn))
		return true;
	control_conn_error(conn, "only root may do that");
	return false;
}

static void
run_on_server(struct daemon *daemon, struct control_conn *conn, const json_t *request,
	      void (*run)(struct daemon *, struct control_conn *, const char *name))
{
	const char *name = json_string_value(json_object_get(request, "server"));

	if (!require_root(conn))
		return;
	if (name == NULL)
		control_conn_error(conn, "the request needs a \"server\"");
	else
		run(daemon, conn, name);
}

bool
daemon_commands_dispatch(void *context, struct control_conn *conn, const char *command,
			 const json_t *request)
{
	struct daemon *daemon = context;

	if (strcmp(command, "status") == 0) {
		control_conn_reply(conn, report_status(daemon, is_root(conn)));
	} else if (strcmp(command, "view") == 0) {
		control_conn_reply(conn, report_views(daemon, is_root(conn)));
	} else if (strcmp(command, "reload") == 0) {
		if (require_root(conn))
			reload_request(daemon->reloader, conn);
	} else if (strcmp(command, "recheck-nodes") == 0) {
		if (require_root(conn))
			recheck_nodes(daemon, conn);
	} else if (strcmp(command, "drain") == 0) {
		run_on_server(daemon, conn, request, drain_server);
	} else if (strcmp(command, "resume") == 0) {
		run_on_server(daemon, conn, request, drain_resume_server);
	} else if (strcmp(command, "declare-dead") == 0) {
		run_on_server(daemon, conn, request, drain_declare_dead);
	} else {
		return tracer_serve(daemon->tracer, conn, command, request) ||
		       tasks_serve(daemon->tasks, conn, command, request);
	}
	return true;
}
