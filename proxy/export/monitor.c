#include "proxy/export/monitor_internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The monitor ticks faster while calls are flowing, so that it notices silence sooner. */
#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK (50 * MILLISECOND)

/* probe_interval() stays between these limits. */
#define MIN_PROBE_INTERVAL (15 * MILLISECOND)
#define MAX_PROBE_INTERVAL (500 * MILLISECOND)

/* The time between export checks on a refused link, and between probes of the root. */
#define CHECK_INTERVAL (2 * SECOND)

/* How many enabled links are up, and how many of them pass health_is_steady(). */
struct link_counts {
	int up, steady;
};

enum link_state
monitor_link_state(const struct monitored_link *mlink)
{
	return mlink->health.state == LINK_UP && monitor_link_mount_refused(mlink)
		       ? LINK_REJECTED
		       : mlink->health.state;
}

const char *
monitor_link_reason(const struct monitored_link *mlink, struct errmsg *buffer)
{
	if (monitor_link_state(mlink) == mlink->health.state)
		return mlink->health.reason.text;
	return errmsg_set(buffer, "%s; %s", mlink->refusal.text,
			  mlink->root_status == ROOT_SAME
				  ? "the mounts that exist still work"
				  : "the mounts that exist get the NAS's errors");
}

static void
log_state_change(struct monitored_link *mlink)
{
	const struct endpoints *endpoints = &mlink->entry->endpoints;
	enum link_state state = monitor_link_state(mlink);
	char server[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];
	struct errmsg buffer;
	const char *reason = monitor_link_reason(mlink, &buffer);

	if (state == mlink->logged_state && strcmp(reason, mlink->logged_reason.text) == 0)
		return;
	mlink->logged_state = state;
	errmsg_set(&mlink->logged_reason, "%s", reason);
	address_format(&endpoints->local, local);
	log_at(state == LINK_UP ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s: %s%s%s is %s%s%s%s",
	       ESCAPED(mlink->monitor->export->config->name),
	       address_format(&endpoints->server, server), local[0] != '\0' ? " from " : "", local,
	       health_state_name(state),
	       state == LINK_UP && mlink->prober.tls.context != NULL ? " under TLS" : "",
	       reason[0] != '\0' ? ": " : "", reason);
}

static void
update_admin_state(struct monitored_link *mlink)
{
	const struct server_set *set = mlink->monitor->drained;
	const struct link_entry *entry = mlink->entry;
	bool drained =
		set != NULL && config_servers_contain(set->servers, set->count, entry->server,
						      &entry->endpoints.server);

	if (entry->server != NULL && entry->leaving) {
		mlink->admin_state = LINK_ADMIN_LEAVING;
		/* A drained link must not return to service by being removed from the conf file. */
		mlink->max_use =
			MIN(mlink->max_use, drained ? LINK_USE_COMMIT_ONLY : LINK_USE_LAST_RESORT);
	} else {
		mlink->admin_state = drained ? LINK_ADMIN_DRAINED : LINK_ADMIN_ENABLED;
		mlink->max_use = drained ? LINK_USE_COMMIT_ONLY : LINK_USE_NORMAL;
	}
}

static void
publish_responsiveness(struct monitored_link *mlink)
{
	struct link *link = mlink->link;
	bool unresponsive = health_is_unresponsive(&mlink->health);

	if (unresponsive && link->unresponsive_since == 0) {
		link->unresponsive_since = mlink->monitor->unresponsive_at = clock_now();
	} else if (!unresponsive && link->unresponsive_since != 0) {
		link->recovered_at = clock_now();
		link->unresponsive_since = 0;
	}
}

void
monitor_link_publish(struct monitored_link *mlink)
{
	update_admin_state(mlink);
	mlink->link->max_in_flight = mlink->health.max_in_flight;
	mlink->link->use = MIN(mlink->health.use, mlink->max_use);
	if (monitor_link_mount_refused(mlink) && mlink->link->use > LINK_USE_LAST_RESORT)
		mlink->link->use = LINK_USE_LAST_RESORT;
	mlink->link->reset_generation = mlink->health.reset_generation;
	publish_responsiveness(mlink);
	/* Do not wait for count_links(), or a mount just after the log line could fail. */
	if (monitor_link_is_active(mlink) && mlink->health.state != LINK_REJECTED)
		mlink->monitor->export->rejected = false;
	log_state_change(mlink);
}

static void
handle_link_error(struct monitored_link *mlink, int64_t now)
{
	struct errmsg errmsg;
	enum link_error error = link_take_error(mlink->link, &errmsg);

	if (error == LINK_ERROR_LOST)
		health_lost(&mlink->health, errmsg.text, now);
	else if (error == LINK_ERROR_FAULTY)
		health_faulty(&mlink->health, errmsg.text, now);
	else if (error == LINK_ERROR_FAILED)
		health_failed(&mlink->health, errmsg.text, now);
}

/* Returns the lowest loss ratio among the other links that are up, or 1 if there is none. */
static double
best_peer_loss(const struct monitored_link *mlink)
{
	const struct monitor *monitor = mlink->monitor;
	double lowest = 1;

	for (unsigned i = 0; i < monitor->table.count; i++)
		if (monitor->mlinks[i] != mlink && monitor->mlinks[i]->health.state == LINK_UP)
			lowest = MIN(lowest, monitor->mlinks[i]->loss.ratio);
	return lowest;
}

static void
check_packet_loss(struct monitored_link *mlink, int64_t now)
{
	struct errmsg errmsg;

	if (!health_is_lossy(&mlink->loss, 0) ||
	    !health_is_lossy(&mlink->loss, best_peer_loss(mlink)))
		return;
	errmsg_set(&errmsg, "it loses about %.0f%% of its packets", 100 * mlink->loss.ratio);
	mlink->loss.ratio = mlink->loss.previous_ratio = 0;
	health_faulty(&mlink->health, errmsg.text, now);
}

/*
 * Adds the link to `counts` if `sign` is 1, or subtracts it if `sign` is -1. A drained or leaving
 * link cannot replace another link, so it does not count.
 */
static void
count_link(struct link_counts *counts, const struct monitored_link *mlink, int sign, int64_t now)
{
	if (mlink->admin_state == LINK_ADMIN_ENABLED) {
		counts->up += sign * (mlink->health.state == LINK_UP);
		counts->steady += sign * health_is_steady(&mlink->health, now);
	}
}

static bool
is_prompt(const struct monitored_link *mlink, int64_t response_time)
{
	return response_time < mlink->health.timeout / 8;
}

static void
update_health(struct monitored_link *mlink, struct link_counts *counts, int64_t now)
{
	struct health *health = &mlink->health;
	struct prober *prober = &mlink->prober;
	bool was_verified = health->verified;
	struct health_inputs inputs = { .data_rx_at = mlink->link->last_rx_at };

	/*
	 * Take this link out of `counts`, and put it back afterwards with its new state. Otherwise
	 * two links could both be held down in one tick, each relying on the other.
	 */
	count_link(counts, mlink, -1, now);
	inputs.others_up = counts->up > 0;
	inputs.others_steady = counts->steady > 0;
	prober_get_inputs(prober, &inputs, now);
	health_tick(health, &inputs, now);
	handle_link_error(mlink, now);
	check_packet_loss(mlink, now);
	count_link(counts, mlink, 1, now);

	if (was_verified && !health->verified)
		prober_disconnect(prober, now);
	else if (health_is_steady(health, now) && !monitor_link_mount_refused(mlink))
		prober_reset_backoff(prober);
	mlink->link->prompt = health->state == LINK_UP && is_prompt(mlink, inputs.probe_time);
	mlink->link->checking_conns = health_is_checking_conns(health);
	if (prober->step == PROBER_PROBING) {
		mlink->link->probed_at = prober->answered_at;
		if (is_prompt(mlink, prober->answered_at - prober->last_sent_at))
			mlink->link->prompt_probe_at = prober->last_sent_at;
	}
	mlink->link->min_rtt = prober->min_rtt;
	monitor_link_publish(mlink);
}

/*
 * Returns how long to wait between probes. When calls in flight stop getting replies, probe at
 * once, and then less often as the silence goes on. Also probe at once when another link has become
 * unresponsive, because its mutations move here only after this link has answered a newer probe.
 */
static int64_t
probe_interval(struct monitored_link *mlink, int64_t now)
{
	int64_t idle_interval = MIN(mlink->health.timeout / 4, MAX_PROBE_INTERVAL), silence;

	if (mlink->link->in_flight == 0)
		mlink->idle_at = now;
	if (mlink->prober.last_sent_at < mlink->monitor->unresponsive_at)
		return 0;
	silence = now - MAX(mlink->idle_at, mlink->link->last_rx_at);
	return silence < MIN_PROBE_INTERVAL
		       ? idle_interval
		       : MIN(MAX(silence / 4, MIN_PROBE_INTERVAL), idle_interval);
}

/*
 * Repeats the export check if a mount has asked for that, if another link's root has changed, or if
 * this link is still refused. If a worker only suspects a change, one GETATTR of the root is
 * enough.
 */
static void
check_if_due(struct monitored_link *mlink, int64_t now)
{
	const struct monitor *monitor = mlink->monitor;
	struct prober *prober = &mlink->prober;
	int64_t check_after = monitor->export->links.check_after;

	if (!monitor_link_root_differs(mlink))
		check_after = MAX(check_after, monitor->differed_at);
	if (prober->check_began_at < check_after ||
	    (prober->step == PROBER_PROBING &&
	     (monitor_link_mount_refused(mlink) || !mlink->health.verified) &&
	     monitor->export->identified && now - mlink->found_at >= CHECK_INTERVAL)) {
		prober_recheck_export(prober);
	} else if (mlink->link->root_suspect && mlink->root_status == ROOT_SAME &&
		   now - mlink->root_probed_at >= CHECK_INTERVAL && prober_probe_root(prober)) {
		mlink->link->root_suspect = false;
		mlink->root_probed_at = now;
	}
}

/* Gives the prober the export's TLS settings. A leaving link keeps its expected name. */
static void
set_tls_peer(struct monitored_link *mlink)
{
	const struct export *export = mlink->monitor->export;
	const struct link_entry *entry = mlink->entry;
	struct tls_peer *tls = &mlink->prober.tls;
	const char *name = export->config->tls_name;

	assert(export->config->tls == (export->links.tls != NULL));
	tls->context = export->links.tls;
	tls->alpn_optional = export->config->tls_alpn == ALPN_OPTIONAL;
	if (!monitor_link_is_active(mlink) || entry->leaving)
		return;
	if (name == NULL)
		name = entry->server->host;
	if (name != NULL)
		snprintf(tls->name, sizeof(tls->name), "%s", name);
	else
		address_format(&entry->endpoints.server, tls->name);
}

/*
 * With new certificates the NAS is verified again, and a refusal resets all of the link's
 * connections (RFC 9289 section 5.2.1). Turning `tls` on or off always resets them.
 */
static void
reload_tls(struct monitored_link *mlink, int64_t now)
{
	bool was_on = mlink->prober.tls.context != NULL, is_on;

	set_tls_peer(mlink);
	is_on = mlink->prober.tls.context != NULL;
	if (!was_on && !is_on)
		return;
	link_set_tls(mlink->link, &mlink->prober.tls);
	if (!monitor_link_is_active(mlink))
		return;
	if (was_on != is_on) {
		health_failed(&mlink->health, "reconnecting, as the tls setting has changed", now);
		prober_disconnect(&mlink->prober, now);
	}
	prober_restart_tls(&mlink->prober);
}

static void
on_probe_result(struct prober *prober, enum probe_result result, const char *reason)
{
	struct monitored_link *mlink = CONTAINER_OF(prober, struct monitored_link, prober);
	int64_t now = clock_now();

	mlink->has_result = true;
	switch (result) {
	case PROBE_EXPORT_FOUND:
	case PROBE_NO_EXPORT:
		monitor_identity_handle_result(mlink, result, now);
		return;
	case PROBE_LOST:
		health_lost(&mlink->health, reason, now);
		break;
	case PROBE_FAILED:
		health_failed(&mlink->health, reason, now);
		break;
	case PROBE_UNANSWERED:
		health_unanswered(&mlink->health, reason, now);
		break;
	case PROBE_REFUSED:
		health_rejected(&mlink->health, reason, now);
		break;
	}
	mlink->root_status = ROOT_UNKNOWN;
	monitor_link_publish(mlink);
}

/* Counts the usable links, and updates export->rejected, `up_since` and `busy_at`. */
static struct link_counts
count_links(struct monitor *monitor, int64_t now)
{
	struct linkset *links = &monitor->export->links;
	struct link_counts counts = { 0 };
	unsigned active = 0, rejected = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (!monitor_link_is_active(mlink))
			continue;
		active++;
		rejected += mlink->health.state == LINK_REJECTED;
		count_link(&counts, mlink, 1, now);
		if (mlink->link->in_flight > 0 || mlink->calls.per_second > 0)
			monitor->busy_at = now;
	}
	monitor->export->rejected = active > 0 && rejected == active &&
				    monitor->identity_status != IDENTITY_PENDING &&
				    monitor->identity_status != IDENTITY_CHANGED;
	if ((counts.up == 0) != (links->up_since == 0))
		links->up_since = counts.up > 0 ? now : 0;
	return counts;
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

		health_sample_loss(&mlink->loss, mlink->link->segments, mlink->link->losses);
		update_rate(&mlink->calls, mlink->link->calls, elapsed);
		update_rate(&mlink->bytes_read, mlink->link->bytes_read, elapsed);
		update_rate(&mlink->bytes_written, mlink->link->bytes_written, elapsed);
	}
	monitor->sampled_at = now;
}

int64_t
monitor_tick(struct monitor *monitor, int64_t now)
{
	struct link_counts counts;

	hostnames_tick(&monitor->hostnames, now);
	if (!monitor->export->identified)
		monitor_identity_elect(monitor, now);
	else
		monitor_identity_check(monitor, now);
	counts = count_links(monitor, now);
	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		if (!monitor_link_is_active(mlink))
			continue;
		if (monitor->export->identified)
			mlink->prober.expected = &monitor->export->root;
		update_health(mlink, &counts, now);
		check_if_due(mlink, now);
		prober_tick(&mlink->prober, now);
		prober_probe(&mlink->prober, probe_interval(mlink, now), now);
	}
	sample_counters(monitor, now);
	return now - monitor->busy_at < SECOND ? BUSY_TICK : IDLE_TICK;
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct monitor *monitor = argument;
	struct timeval delay = clock_timeval(monitor_tick(monitor, clock_now()));

	(void)fd, (void)what;
	evtimer_add(monitor->timer, &delay);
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
		health_failed(&mlink->health,
			      entry->leaving ? "it has left the conf file"
					     : "its host name no longer has this address",
			      now);
		linkset_assign(links, index, entry->node, NULL, &entry->endpoints.server);
		prober_disconnect(&mlink->prober, now);
		monitor_link_publish(mlink);
		return;
	}
	if (mlink == NULL) {
		mlink = monitor->mlinks[index] = NEW(struct monitored_link);
		linkset_add(links);
	}
	*mlink = (struct monitored_link){ .monitor = monitor,
					  .entry = entry,
					  .link = links->links[index],
					  .prober = { .base = monitor->base,
						      .config = config,
						      .endpoints = entry->endpoints,
						      .on_result = on_probe_result },
					  .health.reset_generation =
						  links->links[index]->reset_generation };
	link_reset_stats(mlink->link);
	set_tls_peer(mlink);
	link_set_tls(mlink->link, &mlink->prober.tls);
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

void
monitor_update(struct monitor *monitor)
{
	const struct config_export *config = monitor->export->config;
	unsigned known = monitor->table.count;

	monitor->export->links.export_name = config->name;
	monitor->export->links.timeout = config->link_timeout;
	link_table_update(&monitor->table, config);
	for (unsigned i = 0; i < monitor->table.count; i++) {
		monitor->mlinks[i]->prober.config = config;
		monitor->mlinks[i]->health.timeout = config->link_timeout;
	}
	hostnames_update(&monitor->hostnames);
	for (size_t i = 0; i < config->server_count && !config->retired; i++) {
		const struct config_server *server = &config->servers[i];

		if (server->host == NULL &&
		    !link_table_add_address(&monitor->table, server, &server->address, clock_now()))
			log_ratelimited("%s: the export has more than %d links, counting those "
					"that were removed recently; reload again in a minute",
					ESCAPED(config->name), CONFIG_MAX_LINKS);
	}
	for (unsigned i = 0; i < known; i++)
		reload_tls(monitor->mlinks[i], clock_now());
	publish_link_table(monitor);
}

struct monitor *
monitor_new(struct event_base *base, struct export *export, struct registry *registry,
	    struct workqueue *dns, const struct server_set *drained)
{
	struct monitor *monitor = NEW(struct monitor);

	monitor->base = base;
	monitor->export = export;
	monitor->registry = registry;
	monitor->hostnames =
		(struct hostnames){ .table = &monitor->table, .dns = dns, .resolved = on_resolved };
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
		prober_disconnect(&monitor->mlinks[i]->prober, clock_now());
		free(monitor->mlinks[i]);
	}
	event_free(monitor->timer);
	hostnames_clear(&monitor->hostnames);
	free(monitor);
}
