#include "proxy/daemon/drains.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/drained.h"
#include "proxy/tasks/tasks.h"

/* An export that has left the conf file keeps its links until it has had no call for this long. */
#define RETIREMENT (2 * SECOND)

/* A drain or a resume that has not been answered. */
struct wait {
	LIST_ENTRY(wait) entry;
	struct visitor *visitor;
	struct config_server server;
	bool resumes;
	uint64_t save;
};

struct drains {
	struct daemon *daemon;
	struct server_set servers;
	struct saver *store;
	LIST_HEAD(, wait) waits;
	bool untidy; /* some may have left the conf file */
};

/* What still depends on some links. */
struct reliance {
	size_t calls, files, locks;
};

struct drains *
drains_open(struct daemon *daemon)
{
	struct drains *drains = NEW(struct drains);

	drains->daemon = daemon;
	drains->store = drained_open(daemon->config->state_dir, daemon->disk, &drains->servers);
	return drains;
}

void
drains_free(struct drains *drains)
{
	saver_close(drains->store);
	server_set_clear(&drains->servers);
	free(drains);
}

const struct server_set *
drains_servers(const struct drains *drains)
{
	return &drains->servers;
}

static bool
is_named(const struct watch *watch, const struct config_server *server)
{
	return config_servers_name(server, 1, watch->member->server,
				   &watch->member->endpoints.server);
}

/* Uncommitted data depends on a link only if no other leads to its node. This has it committed. */
static void
weigh_link(const struct daemon *daemon, size_t export, unsigned place, struct reliance *reliance)
{
	const struct monitor *monitor = daemon->monitors[export];
	const struct watch *watch = monitor->watches[place];

	reliance->calls += watch->link->in_flight;
	reliance->locks += locks_held_on(daemon->locks, watch);
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		const struct watch *other = monitor->watches[i];

		if (other->member->node == watch->member->node && other->link->use == USE_FREELY)
			return;
	}
	reliance->files +=
		unstable_flush_node(daemon->pipelines[export].unstable, watch->member->node);
}

static struct reliance
weigh_server(const struct daemon *daemon, const struct config_server *server)
{
	struct reliance reliance = { 0 };

	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (unsigned place = 0; place < daemon->monitors[i]->roster.count; place++)
			if (is_named(daemon->monitors[i]->watches[place], server))
				weigh_link(daemon, i, place, &reliance);
	return reliance;
}

static bool
is_nothing(struct reliance reliance)
{
	return reliance.calls == 0 && reliance.files == 0 && reliance.locks == 0;
}

static void
end_wait(void *argument)
{
	struct wait *wait = argument;

	LIST_REMOVE(wait, entry);
	free(wait->server.host);
	free(wait);
}

/* A worker may be about to note a reply's uncommitted data, so this is confirmed in a pause. */
static bool
is_drained(struct daemon *daemon, const struct wait *wait)
{
	struct reliance reliance = weigh_server(daemon, &wait->server);

	if (is_nothing(reliance)) {
		crew_pause(daemon->crew);
		reliance = weigh_server(daemon, &wait->server);
		crew_resume(daemon->crew);
	}
	if (!is_nothing(reliance))
		visitor_inform(wait->visitor, must(json_pack("{s:{s:I, s:I, s:I}}", "progress",
							     "calls", (json_int_t)reliance.calls,
							     "files", (json_int_t)reliance.files,
							     "locks", (json_int_t)reliance.locks)));
	return is_nothing(reliance);
}

static void
tend_wait(struct drains *drains, struct wait *wait)
{
	int error;

	if (drains->daemon->draining) {
		visitor_refuse(wait->visitor, "nfsplusd is stopping");
	} else if (!wait->resumes && !server_set_has(&drains->servers, &wait->server)) {
		visitor_refuse(wait->visitor, "it has been resumed, or has left the conf file");
	} else if (saver_settled(drains->store, wait->save, &error) &&
		   (wait->resumes || is_drained(drains->daemon, wait))) {
		visitor_reply(wait->visitor,
			      must(json_pack("{s:{s:s*}}", "result", "unsaved",
					     error != 0 ? ERROR_TEXT(error) : NULL)));
	} else {
		return;
	}
	end_wait(wait);
}

static bool
is_needed(const struct daemon *daemon, size_t export, const struct watch *watch, int64_t now)
{
	const struct monitor *monitor = daemon->monitors[export];

	if (monitor->export->config->retired)
		return now - monitor->busy_at < RETIREMENT ||
		       daemon->service.budget.by_export[export] > 0 ||
		       tasks_work_in(daemon->tasks, export);
	return monitor->export->links.up_since == 0 && watch->most_use > USE_OWED;
}

static bool
may_go(const struct daemon *daemon, size_t export, unsigned place, int64_t now)
{
	const struct watch *watch = daemon->monitors[export]->watches[place];
	struct reliance reliance = { 0 };

	if (watch->duty != DUTY_LEAVING || is_needed(daemon, export, watch, now))
		return false;
	weigh_link(daemon, export, place, &reliance);
	return is_nothing(reliance);
}

static void
see_leavers_off(struct daemon *daemon, size_t export, int64_t now)
{
	struct monitor *monitor = daemon->monitors[export];

	for (unsigned place = 0; place < monitor->roster.count; place++) {
		if (!may_go(daemon, export, place, now))
			continue;
		crew_pause(daemon->crew);
		if (may_go(daemon, export, place, now))
			roster_vacate(&monitor->roster, place, now);
		crew_resume(daemon->crew);
	}
}

static bool
is_listed(const struct config *config, const struct config_server *server)
{
	for (size_t i = 0; i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];

		if (!export->retired && config_servers_name(export->servers, export->server_count,
							    server, &server->address))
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

		for (unsigned place = 0; place < monitor->roster.count; place++)
			if (!monitor->roster.members[place].leaving &&
			    is_named(monitor->watches[place], server))
				return true;
	}
	return false;
}

/* The export that would be left with no link up, or NULL. */
static const char *
find_dependant(const struct daemon *daemon, const struct config_server *server)
{
	for (size_t i = 0; i < daemon->config->export_count; i++) {
		const struct monitor *monitor = daemon->monitors[i];
		bool serves = false, others = false;

		for (unsigned place = 0; place < monitor->roster.count; place++) {
			const struct watch *watch = monitor->watches[place];

			if (watch->member->server == NULL || watch->most_use == USE_OWED)
				continue;
			serves |= is_named(watch, server);
			others |= !is_named(watch, server) && watch->health.state == LINK_UP;
		}
		if (serves && !others && !daemon->config->exports[i].retired)
			return daemon->config->exports[i].name;
	}
	return NULL;
}

/* Takes the server over. */
static void
begin_wait(struct drains *drains, struct visitor *visitor, struct config_server server,
	   bool resumes)
{
	struct wait *wait = NEW(struct wait);

	for (size_t i = 0; i < drains->daemon->config->export_count; i++)
		monitor_assign_duties(drains->daemon->monitors[i]);
	*wait = (struct wait){ .visitor = visitor,
			       .server = server,
			       .resumes = resumes,
			       .save = saver_save(drains->store) };
	LIST_INSERT_HEAD(&drains->waits, wait, entry);
	visitor_keep(visitor, end_wait, wait);
}

static void
refuse(struct visitor *visitor, struct config_server *server, json_t *cause)
{
	visitor_refuse(visitor, json_string_value(must(cause)));
	json_decref(cause);
	free(server->host);
}

void
drains_drain(struct drains *drains, struct visitor *visitor, const char *name)
{
	struct config_server server = server_of_text(name);
	const char *dependant = find_dependant(drains->daemon, &server);

	if (!is_in_use(drains->daemon, &server)) {
		refuse(visitor, &server, json_string(UNKNOWN_SERVER));
	} else if (dependant != NULL) {
		refuse(visitor, &server,
		       json_sprintf("%s has no other link up, so its calls would wait; resume or "
				    "mend one first",
				    ESCAPED(dependant)));
	} else {
		log_info("draining %s", ESCAPED(name));
		server_set_add(&drains->servers, &server);
		begin_wait(drains, visitor, server, false);
	}
}

/* Whether a link of it would stay drained, under another name. */
static bool
is_drained_otherwise(const struct drains *drains, const struct config_server *server)
{
	const struct daemon *daemon = drains->daemon;

	for (size_t i = 0; i < daemon->config->export_count; i++)
		for (unsigned place = 0; place < daemon->monitors[i]->roster.count; place++)
			if (daemon->monitors[i]->watches[place]->duty == DUTY_DRAINED &&
			    is_named(daemon->monitors[i]->watches[place], server))
				return !server_set_has(&drains->servers, server);
	return false;
}

void
drains_resume(struct drains *drains, struct visitor *visitor, const char *name)
{
	struct config_server server = server_of_text(name);

	if (!server_set_has(&drains->servers, &server) && !is_in_use(drains->daemon, &server)) {
		refuse(visitor, &server, json_string(UNKNOWN_SERVER));
	} else if (is_drained_otherwise(drains, &server)) {
		refuse(visitor, &server,
		       json_string("it was drained under another name; resume it by its address or "
				   "host name"));
	} else {
		log_info("resuming %s", ESCAPED(name));
		server_set_remove(&drains->servers, &server);
		begin_wait(drains, visitor, server, true);
	}
}

static void
drain_addresses_of(struct drains *drains, struct config_server host)
{
	const struct daemon *daemon = drains->daemon;

	for (size_t i = 0; i < daemon->config->export_count; i++) {
		for (unsigned place = 0; place < daemon->monitors[i]->roster.count; place++) {
			const struct watch *watch = daemon->monitors[i]->watches[place];
			struct config_server address = { .address =
								 watch->member->endpoints.server };

			if (is_named(watch, &host))
				server_set_add(&drains->servers, &address);
		}
	}
}

void
drains_carry_over(struct drains *drains, const struct config *next)
{
	size_t count = drains->servers.count;

	for (size_t i = 0; i < count; i++)
		if (drains->servers.servers[i].host != NULL &&
		    !is_listed(next, &drains->servers.servers[i]))
			drain_addresses_of(drains, drains->servers.servers[i]);
	if (drains->servers.count > count)
		saver_save(drains->store);
	drains->untidy = true;
}

/* Until then, any address may turn out to be one of theirs. */
static bool
are_hosts_resolved(const struct daemon *daemon)
{
	for (size_t i = 0; i < daemon->config->export_count; i++)
		if (!hostnames_all_have_links(&daemon->monitors[i]->hostnames))
			return false;
	return true;
}

static void
forget_the_unused(struct drains *drains)
{
	size_t before = drains->servers.count;

	for (size_t i = before; i-- > 0;)
		if (!is_in_use(drains->daemon, &drains->servers.servers[i]))
			server_set_remove(&drains->servers, &drains->servers.servers[i]);
	if (drains->servers.count < before) {
		log_info("drained servers that have left the conf file, and are forgotten: %zu",
			 before - drains->servers.count);
		saver_save(drains->store);
	}
	drains->untidy = false;
}

void
drains_tick(struct drains *drains, int64_t now)
{
	for (struct wait *wait = LIST_FIRST(&drains->waits), *next; wait != NULL; wait = next) {
		next = LIST_NEXT(wait, entry);
		tend_wait(drains, wait);
	}
	for (size_t i = 0; i < drains->daemon->config->export_count && !drains->daemon->draining;
	     i++)
		see_leavers_off(drains->daemon, i, now);
	if (drains->untidy && are_hosts_resolved(drains->daemon))
		forget_the_unused(drains);
}
