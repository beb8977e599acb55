#include "proxy/export/monitor_internal.h"

#include <stdlib.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* Nothing urgent waits for this tick, as a link monitor calls monitor_link_update() at once. */
#define TICK (50 * MILLISECOND)

/* An unanswered check is blamed on a slow NAS only if no other link is steady. */
static void
on_check_result(struct export_check *check, enum probe_result result, const char *reason)
{
	struct monitored_link *mlink = CONTAINER_OF(check, struct monitored_link, check);
	int64_t now = clock_now();

	mlink->has_result = true;
	if (result == PROBE_OK || result == PROBE_NO_EXPORT) {
		monitor_identity_handle_result(mlink, result, now);
		return;
	}
	if (result == PROBE_REFUSED)
		health_rejected(&mlink->health, reason, now);
	else if (result == PROBE_UNANSWERED && !monitor_link_get_peers(&mlink->user, now).steady)
		health_unanswered(&mlink->health, reason, now);
	else
		health_failed(&mlink->health, reason, now);
	mlink->root_status = ROOT_UNKNOWN;
	monitor_link_publish(mlink);
}

/*
 * Updates export->rejected, `up_since` and `busy_at`. A drained or leaving link does not count as
 * up.
 */
static void
count_links(struct monitor *monitor, int64_t now)
{
	struct linkset *links = &monitor->export->links;
	unsigned active = 0, rejected = 0, up = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (!monitor_link_is_active(mlink))
			continue;
		active++;
		rejected += mlink->health.state == LINK_REJECTED;
		up += mlink->health.state == LINK_UP && mlink->admin_state == LINK_ADMIN_ENABLED;
		if (mlink->link->in_flight > 0 || mlink->calls.per_second > 0)
			monitor->busy_at = now;
	}
	monitor->export->rejected = active > 0 && rejected == active &&
				    monitor->identity_status != IDENTITY_PENDING &&
				    monitor->identity_status != IDENTITY_CHANGED;
	if ((up == 0) != (links->up_since == 0))
		links->up_since = up > 0 ? now : 0;
}

static void
update_rate(struct rate_counter *counter, uint64_t count, int64_t elapsed)
{
	counter->per_second = (double)(count - counter->count) / clock_seconds(elapsed);
	counter->count = count;
}

static void
sample_counters(struct monitor *monitor, int64_t now)
{
	int64_t elapsed = now - monitor->sampled_at;

	if (elapsed < SECOND)
		return;
	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		update_rate(&mlink->calls, mlink->link->calls, elapsed);
		update_rate(&mlink->bytes_read, mlink->link->bytes_read, elapsed);
		update_rate(&mlink->bytes_written, mlink->link->bytes_written, elapsed);
	}
	monitor->sampled_at = now;
}

int64_t
monitor_tick(struct monitor *monitor, int64_t now)
{
	hostnames_tick(&monitor->hostnames, now);
	if (!monitor->export->identified)
		monitor_identity_elect(monitor, now);
	else
		monitor_identity_check(monitor, now);
	count_links(monitor, now);
	sample_counters(monitor, now);
	return TICK;
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct monitor *monitor = argument;
	struct timeval delay = clock_timeval(monitor_tick(monitor, clock_now()));

	(void)fd, (void)what;
	evtimer_add(monitor->timer, &delay);
}

static void
stop_link(struct monitored_link *mlink, int64_t now)
{
	export_check_stop(&mlink->check, now);
	link_monitors_leave(&mlink->user);
}

/* Stops monitoring the link at `index` if its entry was freed, or else starts a new one there. */
static void
on_table_change(struct link_table *table, unsigned index)
{
	struct monitor *monitor = CONTAINER_OF(table, struct monitor, table);
	const struct config_export *config = monitor->export->config;
	const struct link_entry *entry = &table->entries[index];
	struct linkset *links = &monitor->export->links;
	struct monitored_link *mlink = monitor->mlinks[index];
	int64_t now = clock_now();

	if (entry->server == NULL) {
		health_failed(&mlink->health, entry->leaving_reason, now);
		linkset_assign(links, index, entry->node, NULL, &entry->endpoints.server);
		monitor_link_publish(mlink);
		stop_link(mlink, now);
		return;
	}
	if (mlink == NULL) {
		mlink = monitor->mlinks[index] = NEW(struct monitored_link);
		linkset_add(links);
	}
	*mlink = (struct monitored_link){ .monitor = monitor,
					  .entry = entry,
					  .link = links->links[index],
					  .user = { .link = links->links[index],
						    .health = &mlink->health,
						    .get_peers = monitor_link_get_peers,
						    .update = monitor_link_update } };
	export_check_init(&mlink->check, monitor->base, &mlink->user);
	mlink->check.wanted = monitor->wanted_path;
	mlink->check.on_result = on_check_result;
	link_reset_stats(mlink->link);
	monitor_link_configure(mlink);
	link_monitors_join(monitor->link_monitors, &mlink->user);
	linkset_assign(links, index, entry->node, entry->server, &entry->endpoints.server);
	health_init(&mlink->health, config->link_timeout, now);
	mlink->logged_reason = mlink->health.reason;
	mlink->max_use = LINK_USE_NORMAL;
	monitor_link_publish(mlink);
}

/* Publishes each link's node and server, which a reload or a DNS answer may have changed. */
static void
publish_link_table(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct link_entry *entry = &monitor->table.entries[i];

		linkset_assign(&monitor->export->links, i, entry->node, entry->server,
			       &entry->endpoints.server);
	}
	monitor_update_admin_states(monitor);
}

void
monitor_update_admin_states(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->table.count; i++)
		monitor_link_publish(monitor->mlinks[i]);
	/* `up_since` must not count links that were just drained or removed. */
	count_links(monitor, clock_now());
}

static void
on_resolved(struct hostnames *hostnames)
{
	publish_link_table(CONTAINER_OF(hostnames, struct monitor, hostnames));
}

static const struct health *
get_link_health(struct hostnames *hostnames, unsigned index)
{
	return &CONTAINER_OF(hostnames, struct monitor, hostnames)->mlinks[index]->health;
}

void
monitor_update(struct monitor *monitor)
{
	const struct config_export *config = monitor->export->config;

	monitor->export->links.export_name = config->name;
	monitor->export->links.timeout = config->link_timeout;
	link_table_update(&monitor->table, config);
	hostnames_update(&monitor->hostnames);
	for (size_t i = 0; i < config->server_count && !config->retired; i++) {
		const struct config_server *server = &config->servers[i];

		if (server->host == NULL &&
		    !link_table_add_address(&monitor->table, server, &server->address, clock_now()))
			log_ratelimited("%s: the export has more than %d links, counting those "
					"that were removed recently; reload again in a minute",
					ESCAPED(config->name), CONFIG_MAX_LINKS);
	}
	for (unsigned i = 0; i < monitor->table.count; i++)
		monitor_link_configure(monitor->mlinks[i]);
	publish_link_table(monitor);
}

struct monitor *
monitor_new(struct event_base *base, struct export *export, struct link_monitors *link_monitors,
	    struct registry *registry, struct workqueue *dns, const struct server_set *drained)
{
	struct monitor *monitor = NEW(struct monitor);

	monitor->base = base;
	monitor->export = export;
	monitor->link_monitors = link_monitors;
	monitor->registry = registry;
	monitor->hostnames = (struct hostnames){ .table = &monitor->table,
						 .dns = dns,
						 .resolved = on_resolved,
						 .link_health = get_link_health };
	monitor->drained = drained;
	monitor->identity_status = IDENTITY_UNCHANGED;
	monitor->table.on_change = on_table_change;
	monitor->started_at = monitor->sampled_at = monitor->busy_at = clock_now();
	monitor_update(monitor);
	monitor->timer = must(evtimer_new(base, on_tick, monitor));
	event_active(monitor->timer, EV_TIMEOUT, 0);
	return monitor;
}

void
monitor_free(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->table.count; i++) {
		if (monitor_link_is_active(monitor->mlinks[i]))
			stop_link(monitor->mlinks[i], clock_now());
		free(monitor->mlinks[i]);
	}
	event_free(monitor->timer);
	free(monitor->export->wanted_path);
	hostnames_clear(&monitor->hostnames);
	free(monitor);
}
