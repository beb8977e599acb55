#include "proxy/daemon/drain.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/state/drained.h"
#include "proxy/tasks/tasks.h"

/* An export that has left the conf file keeps its links until it has had no call for this long. */
#define RETIRED_IDLE_TIMEOUT (2 * SECOND)

#define UNKNOWN_SERVER_MESSAGE                                                                     \
	"no export has that server; give an address that nfsplus-status shows, or a host name of " \
	"the conf file"

/* A `drain` or `resume` command that has not been answered yet. */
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

/* What still depends on a set of links. `files` are those with uncommitted data. */
struct link_usage {
	size_t calls, files, locks;
};

struct drain_state *
drain_open(struct daemon *daemon)
{
	struct drain_state *drains = NEW(struct drain_state);

	drains->daemon = daemon;
	drains->saver =
		drained_open(daemon->config->state_dir, daemon->state_queue, &drains->servers);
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

static size_t
export_index(const struct daemon *daemon, const struct monitored_link *mlink)
{
	return (size_t)(mlink->monitor->export - daemon->active.exports);
}

/* Iterates over the links of all exports to `server`. `mlink` is the last result, or NULL. */
static const struct monitored_link *
next_link_to(const struct daemon *daemon, const struct config_server *server,
	     const struct monitored_link *mlink)
{
	size_t i = mlink != NULL ? export_index(daemon, mlink) : 0;
	size_t j = mlink != NULL ? (size_t)(mlink->entry - mlink->monitor->table.entries) + 1 : 0;

	for (; i < daemon->config->export_count; i++, j = 0)
		for (; j < daemon->monitors[i]->table.count; j++)
			if (link_matches(daemon->monitors[i]->mlinks[j], server))
				return daemon->monitors[i]->mlinks[j];
	return NULL;
}

/* Adds the addresses of the links to `server`, which is a copy because it may come from `set`. */
static void
add_addresses(const struct daemon *daemon, struct config_server server, struct server_set *set)
{
	const struct monitored_link *mlink = NULL;

	while ((mlink = next_link_to(daemon, &server, mlink)) != NULL)
		server_set_add(
			set, &(struct config_server){ .address = mlink->entry->endpoints.server });
}

/*
 * Uncommitted data depends on a link only if no other link leads to its node. In that case this
 * also starts to commit the data.
 */
static void
add_link_usage(const struct daemon *daemon, const struct monitored_link *mlink,
	       struct link_usage *usage)
{
	struct unstable *unstable = daemon->pipelines[export_index(daemon, mlink)].unstable;

	usage->calls += mlink->link->in_flight;
	usage->locks += locks_held_on(daemon->locks, mlink);
	for (unsigned i = 0; i < mlink->monitor->table.count; i++) {
		const struct monitored_link *other = mlink->monitor->mlinks[i];

		if (other->entry->node == mlink->entry->node && other->link->use == LINK_USE_NORMAL)
			return;
	}
	usage->files += unstable_flush_node(unstable, mlink->entry->node);
}

static struct link_usage
server_usage(const struct daemon *daemon, const struct config_server *server)
{
	const struct monitored_link *mlink = NULL;
	struct link_usage usage = { 0 };

	while ((mlink = next_link_to(daemon, server, mlink)) != NULL)
		add_link_usage(daemon, mlink, &usage);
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
	add_link_usage(daemon, mlink, &usage);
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
	const struct monitored_link *mlink = NULL;

	while ((mlink = next_link_to(daemon, server, mlink)) != NULL)
		if (!mlink->entry->leaving)
			return true;
	for (size_t i = 0; i < daemon->config->export_count && server->host == NULL; i++)
		if (hostnames_have_address(&daemon->monitors[i]->hostnames, &server->address))
			return true;
	return is_listed(daemon->config, server);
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

static void
start_command(struct daemon *daemon, struct control_conn *conn, const char *name, bool is_resume)
{
	struct drain_command *command = NEW(struct drain_command);

	for (size_t i = 0; i < daemon->config->export_count; i++)
		monitor_update_admin_states(daemon->monitors[i]);
	*command = (struct drain_command){ .conn = conn,
					   .server = server_set_parse_server(name),
					   .is_resume = is_resume,
					   .save_id = state_file_save(daemon->drains->saver) };
	LIST_INSERT_HEAD(&daemon->drains->commands, command, entry);
	control_conn_defer(conn, free_command, command);
}

void
drain_server(struct daemon *daemon, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);
	const char *dependent = find_dependent_export(daemon, &server);
	struct errmsg errmsg;

	if (!is_in_use(daemon, &server)) {
		control_conn_error(conn, UNKNOWN_SERVER_MESSAGE);
	} else if (dependent != NULL) {
		errmsg_set(
			&errmsg,
			"%s has no other link up, so its calls would wait; resume or fix one first",
			ESCAPED(dependent));
		control_conn_error(conn, errmsg.text);
	} else {
		log_info("draining %s", ESCAPED(name));
		server_set_add(&daemon->drains->servers, &server);
		start_command(daemon, conn, name, false);
	}
	free(server.host);
}

static bool
has_drained_link(const struct daemon *daemon, const struct config_server *server)
{
	const struct monitored_link *mlink = NULL;

	while ((mlink = next_link_to(daemon, server, mlink)) != NULL)
		if (mlink->admin_state == LINK_ADMIN_DRAINED)
			return true;
	return false;
}

void
drain_resume_server(struct daemon *daemon, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);
	bool drained_by_name = server_set_has(&daemon->drains->servers, &server);

	if (!drained_by_name && !is_in_use(daemon, &server)) {
		control_conn_error(conn, UNKNOWN_SERVER_MESSAGE);
	} else if (!drained_by_name && has_drained_link(daemon, &server)) {
		control_conn_error(
			conn,
			"it was drained under another name; resume it by its address or host name");
	} else {
		log_info("resuming %s", ESCAPED(name));
		server_set_remove(&daemon->drains->servers, &server);
		start_command(daemon, conn, name, true);
	}
	free(server.host);
}

/* An address that has left the conf file is accepted too, since it may still have fences. */
void
drain_declare_dead(struct daemon *daemon, struct control_conn *conn, const char *name)
{
	struct config_server server = server_set_parse_server(name);
	struct server_set addresses = { 0 };
	size_t ended = 0;

	add_addresses(daemon, server, &addresses);
	if (server.host == NULL)
		server_set_add(&addresses, &server);
	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (size_t j = 0; j < addresses.count; j++)
			ended += fences_declare_dead(daemon->active.exports[i].fences,
						     &addresses.servers[j].address);
	if (ended > 0 || next_link_to(daemon, &server, NULL) != NULL) {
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

void
drain_carry_over(struct drain_state *drains, const struct config *next)
{
	size_t count = drains->servers.count;

	for (size_t i = 0; i < count; i++)
		if (drains->servers.servers[i].host != NULL &&
		    !is_listed(next, &drains->servers.servers[i]))
			add_addresses(drains->daemon, drains->servers.servers[i], &drains->servers);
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
	struct daemon *daemon = drains->daemon;
	struct drain_command *command, *next;

	for (command = LIST_FIRST(&drains->commands); command != NULL; command = next) {
		next = LIST_NEXT(command, entry);
		poll_command(drains, command);
	}
	for (size_t i = 0; i < daemon->config->export_count && !daemon->draining; i++)
		remove_unused_links(daemon, i, now);
	if (drains->needs_pruning && are_hosts_resolved(daemon))
		prune_servers(drains);
}
