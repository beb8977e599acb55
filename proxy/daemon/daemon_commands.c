#include "proxy/daemon/daemon_commands.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/admin/status_report.h"
#include "proxy/admin/view_report.h"
#include "proxy/daemon/drain.h"
#include "proxy/daemon/reload.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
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
					.limits = daemon->limits,
					.locks = daemon->locks,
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

/* Only root is told the names of the directories that are in use. */
static json_t *
report_views(const struct daemon *daemon, const struct control_conn *conn)
{
	json_t *exports = must(json_array());
	bool with_names = is_root(conn);

	for (size_t i = 0; i < daemon->config->export_count; i++)
		if (!daemon->config->exports[i].retired)
			json_array_append_new(exports, view_report(daemon->pipelines[i].view,
								   daemon->monitors[i], with_names,
								   clock_now()));
	return must(json_pack("{s:i, s:o}", "format", 1, "exports", exports));
}

/* Adds the addresses of the links to `server` to `addresses`. Returns true if there are any. */
static bool
find_addresses(const struct daemon *daemon, const struct config_server *server,
	       struct server_set *addresses)
{
	bool found = false;

	for (size_t i = 0; i < daemon->config->export_count; i++) {
		const struct monitor *monitor = daemon->monitors[i];

		for (unsigned index = 0; index < monitor->table.count; index++) {
			const struct link_entry *entry = &monitor->table.entries[index];

			if (!config_servers_contain(server, 1, entry->server,
						    &entry->endpoints.server))
				continue;
			found = true;
			server_set_add(addresses, &(struct config_server){
							  .address = entry->endpoints.server });
		}
	}
	return found;
}

/*
 * Ends the fences of a server. An address that has left the conf file is accepted too, since it may
 * still have fences.
 */
static void
declare_dead(struct daemon *daemon, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);
	struct server_set addresses = { 0 };
	bool known = find_addresses(daemon, &server, &addresses);
	size_t ended = 0;

	if (server.host == NULL)
		server_set_add(&addresses, &server);
	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (size_t j = 0; j < addresses.count; j++)
			ended += fences_declare_dead(daemon->active.exports[i].fences,
						     &addresses.servers[j].address);
	if (known || ended > 0) {
		log_warning("%s is declared dead, which ends %zu fence%s", ESCAPED(name), ended,
			    plural(ended));
		control_conn_reply(
			conn, must(json_pack("{s:{s:I}}", "result", "fences", (json_int_t)ended)));
	} else {
		control_conn_error(conn, UNKNOWN_SERVER_MESSAGE);
	}
	server_set_clear(&addresses);
	free(server.host);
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

/* Serves the commands that only root may give. Returns false for any other command. */
static bool
dispatch_root_command(struct daemon *daemon, struct control_conn *conn, const char *command,
		      const json_t *request)
{
	const char *server = json_string_value(json_object_get(request, "server"));
	bool is_reload = strcmp(command, "reload") == 0, is_drain = strcmp(command, "drain") == 0;
	bool is_declare_dead = strcmp(command, "declare-dead") == 0;
	bool is_recheck = strcmp(command, "recheck-nodes") == 0;

	if (!is_reload && !is_drain && !is_declare_dead && !is_recheck &&
	    strcmp(command, "resume") != 0)
		return false;
	if (!is_root(conn))
		control_conn_error(conn, "only root may do that");
	else if (is_reload)
		reload_request(daemon->reloader, conn);
	else if (is_recheck)
		recheck_nodes(daemon, conn);
	else if (server == NULL)
		control_conn_error(conn, "the request needs a \"server\"");
	else if (is_declare_dead)
		declare_dead(daemon, conn, server);
	else if (is_drain)
		drain_server(daemon->drains, conn, server);
	else
		drain_resume_server(daemon->drains, conn, server);
	return true;
}

bool
daemon_commands_dispatch(void *context, struct control_conn *conn, const char *command,
			 const json_t *request)
{
	struct daemon *daemon = context;

	if (strcmp(command, "status") == 0)
		control_conn_reply(conn, report_status(daemon, is_root(conn)));
	else if (strcmp(command, "view") == 0)
		control_conn_reply(conn, report_views(daemon, conn));
	else
		return dispatch_root_command(daemon, conn, command, request) ||
		       tracer_serve(daemon->tracer, conn, command, request) ||
		       tasks_serve(daemon->tasks, conn, command, request);
	return true;
}
