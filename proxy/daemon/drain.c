#include "proxy/daemon/drain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/state/drained.h"
#include "proxy/tasks/tasks.h"

/* An export that has left the conf file keeps its links until it has had no call for this long. */
#define RETIRED_IDLE_TIMEOUT (2 * SECOND)

/* This is a `drain` or `resume` command that has not been answered yet. */
struct drain_command {
	LIST_ENTRY(drain_command) entry;
	struct control_conn *conn;
	struct config_server server;
	bool is_resume;
	uint64_t save_id;
};

struct drain_state {
	struct daemon *daemon;
	struct server_set servers;
	struct state_file *saver;
	LIST_HEAD(, drain_command) commands;
	bool needs_pruning; /* some of `servers` may have left the conf file */
};

/* This counts what still depends on a set of links. `files` are those with uncommitted data. */
struct link_usage {
	size_t calls, files, locks;
};

struct drain_state *
drain_open(struct daemon *daemon)
{
	struct drain_state *drains = NEW(struct drain_state);

	drains->daemon = daemon;
	drains->saver =
		drained_open(daemon->config->state_dir, daemon->disk_queue, &drains->servers);
	return drains;
}

void
drain_free(struct drain_state *drains)
{
	state_file_close(drains->saver);
	server_set_clear(&drains->servers);
	free(drains);
}

const struct server_set *
drain_server_set(const struct drain_state *drains)
{
	return &drains->servers;
}

static bool
link_matches(const struct monitored_link *mlink, const struct config_server *server)
{
	return config_servers_contain(server, 1, mlink->entry->server,
				      &mlink->entry->endpoints.server);
}

/*
 * Uncommitted data depends on a link only if no other link leads to its node. In that case this
 * also starts to commit the data.
 */
static void
add_link_usage(const struct daemon *daemon, size_t export, unsigned index, struct link_usage *usage)
{
	const struct monitor *monitor = daemon->monitors[export];
	const struct monitored_link *mlink = monitor->mlinks[index];

	usage->calls += mlink->link->in_flight;
	usage->locks += locks_held_on(daemon->locks, mlink);
	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *other = monitor->mlinks[i];

		if (other->entry->node == mlink->entry->node && other->link->use == LINK_USE_NORMAL)
			return;
	}
	usage->files += unstable_flush_node(daemon->pipelines[export].unstable, mlink->entry->node);
}

static struct link_usage
server_usage(const struct daemon *daemon, const struct config_server *server)
{
	struct link_usage usage = { 0 };

	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (unsigned index = 0; index < daemon->monitors[i]->table.count; index++)
			if (link_matches(daemon->monitors[i]->mlinks[index], server))
				add_link_usage(daemon, i, index, &usage);
	return usage;
}

static bool
is_unused(struct link_usage usage)
{
	return usage.calls == 0 && usage.files == 0 && usage.locks == 0;
}

static void
free_command(void *argument)
{
	struct drain_command *command = argument;

	LIST_REMOVE(command, entry);
	free(command->server.host);
	free(command);
}

/*
 * A worker may be about to record uncommitted data from a reply, so an idle server is confirmed
 * while the workers are paused.
 */
static bool
is_drained(struct daemon *daemon, const struct drain_command *command)
{
	struct link_usage usage = server_usage(daemon, &command->server);

	if (is_unused(usage)) {
		worker_pool_pause(daemon->workers);
		usage = server_usage(daemon, &command->server);
		worker_pool_resume(daemon->workers);
	}
	if (!is_unused(usage))
		control_conn_send_if_idle(
			command->conn,
			must(json_pack("{s:{s:I, s:I, s:I}}", "progress", "calls",
				       (json_int_t)usage.calls, "files", (json_int_t)usage.files,
				       "locks", (json_int_t)usage.locks)));
	return is_unused(usage);
}

static void
poll_command(struct drain_state *drains, struct drain_command *command)
{
	int error;

	if (drains->daemon->draining) {
		control_conn_error(command->conn, "nfsplusd is stopping");
	} else if (!command->is_resume && !server_set_has(&drains->servers, &command->server)) {
		control_conn_error(command->conn,
				   "the server has been resumed, or has left the conf file");
	} else if (state_file_save_done(drains->saver, command->save_id, &error) &&
		   (command->is_resume || is_drained(drains->daemon, command))) {
		control_conn_reply(command->conn,
				   must(json_pack("{s:{s:s*}}", "result", "unsaved",
						  error != 0 ? ERROR_TEXT(error) : NULL)));
	} else {
		return;
	}
	free_command(command);
}

/*
 * Returns true if a link that has left the conf file must stay: its retired export is still in use,
 * or no other link of its export is up.
 */
static bool
is_needed(const struct daemon *daemon, size_t export, const struct monitored_link *mlink,
	  int64_t now)
{
	const struct monitor *monitor = daemon->monitors[export];

	if (monitor->export->config->retired)
		return now - monitor->busy_at < RETIRED_IDLE_TIMEOUT ||
		       daemon->budget.used_by_export[export] > 0 ||
		       tasks_use_export(daemon->tasks, export);
	return monitor->export->links.up_since == 0 && mlink->max_use > LINK_USE_COMMIT_ONLY;
}

static bool
can_remove_link(const struct daemon *daemon, size_t export, unsigned index, int64_t now)
{
	const struct monitored_link *mlink = daemon->monitors[export]->mlinks[index];
	struct link_usage usage = { 0 };

	if (mlink->admin_state != LINK_ADMIN_LEAVING || is_needed(daemon, export, mlink, now))
		return false;
	add_link_usage(daemon, export, index, &usage);
	return is_unused(usage);
}

static void
remove_unused_links(struct daemon *daemon, size_t export, int64_t now)
{
	struct monitor *monitor = daemon->monitors[export];

	for (unsigned index = 0; index < monitor->table.count; index++) {
		if (!can_remove_link(daemon, export, index, now))
			continue;
		worker_pool_pause(daemon->workers);
		if (can_remove_link(daemon, export, index, now))
			link_table_remove(&monitor->table, index, now);
		worker_pool_resume(daemon->workers);
	}
}

static bool
is_listed(const struct config *config, const struct config_server *server)
{
	for (size_t i = 0; i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];

		if (!export->retired &&
		    config_servers_contain(export->servers, export->server_count, server,
					   &server->address))
			return true;
	}
	return false;
}

static bool
is_in_use(const struct daemon *daemon, const struct config_server *server)
{
	if (is_listed(daemon->config, server))
		return true;
	for (size_t i = 0; i < daemon->config->export_count; i++) {
		const struct monitor *monitor = daemon->monitors[i];

		for (unsigned index = 0; index < monitor->table.count; index++)
			if (!monitor->table.entries[index].leaving &&
			    link_matches(monitor->mlinks[index], server))
				return true;
	}
	return false;
}

/* Returns the name of an export that would have no link up without `server`, or NULL. */
static const char *
find_dependent_export(const struct daemon *daemon, const struct config_server *server)
{
	for (size_t i = 0; i < daemon->config->export_count; i++) {
		const struct monitor *monitor = daemon->monitors[i];
		bool uses_server = false, has_other_link = false;

		for (unsigned index = 0; index < monitor->table.count; index++) {
			const struct monitored_link *mlink = monitor->mlinks[index];

			if (mlink->entry->server == NULL || mlink->max_use == LINK_USE_COMMIT_ONLY)
				continue;
			uses_server |= link_matches(mlink, server);
			has_other_link |=
				!link_matches(mlink, server) && mlink->health.state == LINK_UP;
		}
		if (uses_server && !has_other_link && !daemon->config->exports[i].retired)
			return daemon->config->exports[i].name;
	}
	return NULL;
}

/* Takes ownership of server.host. */
static void
start_command(struct drain_state *drains, struct control_conn *conn, struct config_server server,
	      bool is_resume)
{
	struct drain_command *command = NEW(struct drain_command);

	for (size_t i = 0; i < drains->daemon->config->export_count; i++)
		monitor_update_admin_states(drains->daemon->monitors[i]);
	*command = (struct drain_command){ .conn = conn,
					   .server = server,
					   .is_resume = is_resume,
					   .save_id = state_file_save(drains->saver) };
	LIST_INSERT_HEAD(&drains->commands, command, entry);
	control_conn_defer(conn, free_command, command);
}

static void
refuse(struct control_conn *conn, struct config_server *server, json_t *errmsg)
{
	control_conn_error(conn, json_string_value(must(errmsg)));
	json_decref(errmsg);
	free(server->host);
}

void
drain_server(struct drain_state *drains, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);
	const char *dependent = find_dependent_export(drains->daemon, &server);

	if (!is_in_use(drains->daemon, &server)) {
		refuse(conn, &server, json_string(UNKNOWN_SERVER_MESSAGE));
	} else if (dependent != NULL) {
		refuse(conn, &server,
		       json_sprintf("%s has no other link up, so its calls would wait; resume or "
				    "fix one first",
				    ESCAPED(dependent)));
	} else {
		log_info("draining %s", ESCAPED(name));
		server_set_add(&drains->servers, &server);
		start_command(drains, conn, server, false);
	}
}

/*
 * Returns true if a link to `server` would stay drained, because it was drained under another name.
 */
static bool
is_drained_under_other_name(const struct drain_state *drains, const struct config_server *server)
{
	const struct daemon *daemon = drains->daemon;

	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (unsigned index = 0; index < daemon->monitors[i]->table.count; index++)
			if (daemon->monitors[i]->mlinks[index]->admin_state == LINK_ADMIN_DRAINED &&
			    link_matches(daemon->monitors[i]->mlinks[index], server))
				return !server_set_has(&drains->servers, server);
	return false;
}

void
drain_resume_server(struct drain_state *drains, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);

	if (!server_set_has(&drains->servers, &server) && !is_in_use(drains->daemon, &server)) {
		refuse(conn, &server, json_string(UNKNOWN_SERVER_MESSAGE));
	} else if (is_drained_under_other_name(drains, &server)) {
		refuse(conn, &server,
		       json_string("it was drained under another name; resume it by its address or "
				   "host name"));
	} else {
		log_info("resuming %s", ESCAPED(name));
		server_set_remove(&drains->servers, &server);
		start_command(drains, conn, server, true);
	}
}

static void
drain_addresses_of(struct drain_state *drains, struct config_server host)
{
	const struct daemon *daemon = drains->daemon;

	for (size_t i = 0; i < daemon->config->export_count; i++) {
		for (unsigned index = 0; index < daemon->monitors[i]->table.count; index++) {
			const struct monitored_link *mlink = daemon->monitors[i]->mlinks[index];
			struct config_server address = { .address =
								 mlink->entry->endpoints.server };

			if (link_matches(mlink, &host))
				server_set_add(&drains->servers, &address);
		}
	}
}

void
drain_carry_over(struct drain_state *drains, const struct config *next)
{
	size_t count = drains->servers.count;

	for (size_t i = 0; i < count; i++)
		if (drains->servers.servers[i].host != NULL &&
		    !is_listed(next, &drains->servers.servers[i]))
			drain_addresses_of(drains, drains->servers.servers[i]);
	if (drains->servers.count > count)
		state_file_save(drains->saver);
	drains->needs_pruning = true;
}

/* Until all host names are resolved, any drained address may turn out to belong to one of them. */
static bool
are_hosts_resolved(const struct daemon *daemon)
{
	for (size_t i = 0; i < daemon->config->export_count; i++)
		if (!hostnames_all_have_links(&daemon->monitors[i]->hostnames))
			return false;
	return true;
}

static void
prune_servers(struct drain_state *drains)
{
	size_t before = drains->servers.count;

	for (size_t i = before; i-- > 0;)
		if (!is_in_use(drains->daemon, &drains->servers.servers[i]))
			server_set_remove(&drains->servers, &drains->servers.servers[i]);
	if (drains->servers.count < before) {
		log_info("drained servers that have left the conf file, and are forgotten: %zu",
			 before - drains->servers.count);
		state_file_save(drains->saver);
	}
	drains->needs_pruning = false;
}

void
drain_tick(struct drain_state *drains, int64_t now)
{
	for (struct drain_command *command = LIST_FIRST(&drains->commands), *next; command != NULL;
	     command = next) {
		next = LIST_NEXT(command, entry);
		poll_command(drains, command);
	}
	for (size_t i = 0; i < drains->daemon->config->export_count && !drains->daemon->draining;
	     i++)
		remove_unused_links(drains->daemon, i, now);
	if (drains->needs_pruning && are_hosts_resolved(drains->daemon))
		prune_servers(drains);
}
