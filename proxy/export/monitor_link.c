/*
 * The monitor's work on a single link: scheduling its probes, updating its health, and publishing
 * the result to the workers and the log. This runs on the main thread.
 */
#include "proxy/export/monitor_internal.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

/* probe_interval() stays between these limits. */
#define MIN_PROBE_INTERVAL (15 * MILLISECOND)
#define MAX_PROBE_INTERVAL (500 * MILLISECOND)

/*
 * This is the time between export checks on a link that is refused, and between probes of the root.
 */
#define CHECK_INTERVAL (2 * SECOND)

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

static bool
is_drained(const struct monitored_link *mlink)
{
	const struct server_set *drained = mlink->monitor->drained;
	const struct link_entry *entry = mlink->entry;

	return entry->server != NULL && drained != NULL &&
	       config_servers_contain(drained->servers, drained->count, entry->server,
				      &entry->endpoints.server);
}

static void
update_admin_state(struct monitored_link *mlink)
{
	bool drained = is_drained(mlink);

	if (mlink->entry->server != NULL && mlink->entry->leaving) {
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
	/*
	 * Clear this now. Otherwise a mount right after the log message could be refused, because
	 * count_links() does not run until the next tick.
	 */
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

/* Returns the smoothed round trip, or the age of the probe in flight if that is greater. */
static int64_t
probe_time(const struct prober *prober, int64_t now)
{
	return MAX(prober->rtt, prober->sent_at != 0 ? now - prober->sent_at : 0);
}

/* A drained or leaving link cannot replace another link, so it does not count. */
void
monitor_link_count(struct link_counts *counts, const struct monitored_link *mlink, int sign,
		   int64_t now)
{
	if (mlink->admin_state == LINK_ADMIN_ENABLED) {
		counts->up += sign * (mlink->health.state == LINK_UP);
		counts->steady += sign * health_is_steady(&mlink->health, now);
	}
}

static bool
is_prompt(const struct monitored_link *mlink, int64_t probe_time)
{
	return probe_time < mlink->health.timeout / 8;
}

static void
publish_probe_times(struct monitored_link *mlink)
{
	const struct prober *prober = &mlink->prober;

	mlink->link->probed_at = prober->answered_at;
	if (is_prompt(mlink, prober->answered_at - prober->last_sent_at))
		mlink->link->prompt_probe_at = prober->last_sent_at;
}

static void
update_health(struct monitored_link *mlink, struct link_counts *counts, int64_t now)
{
	struct health *health = &mlink->health;
	bool was_verified = health->verified;
	struct health_inputs inputs = { .data_rx_at = mlink->link->last_rx_at };

	/*
	 * Take this link out of `counts`, and put it back afterwards with its new state. Otherwise
	 * two links could both be held down in one tick, each relying on the other.
	 */
	monitor_link_count(counts, mlink, -1, now);
	inputs.others_up = counts->up > 0;
	inputs.others_steady = counts->steady > 0;
	prober_get_inputs(&mlink->prober, &inputs, now);
	inputs.probe_time = probe_time(&mlink->prober, now);
	health_tick(health, &inputs, now);
	handle_link_error(mlink, now);
	check_packet_loss(mlink, now);
	monitor_link_count(counts, mlink, 1, now);

	if (was_verified && !health->verified)
		prober_disconnect(&mlink->prober, now);
	else if (health_is_steady(health, now) && !monitor_link_mount_refused(mlink))
		prober_reset_backoff(&mlink->prober);
	mlink->link->prompt = health->state == LINK_UP && is_prompt(mlink, inputs.probe_time);
	mlink->link->checking_conns = health_is_checking_conns(health);
	if (mlink->prober.step == PROBER_PROBING)
		publish_probe_times(mlink);
	mlink->link->min_rtt = mlink->prober.min_rtt;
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

void
monitor_link_tick(struct monitored_link *mlink, struct link_counts *counts, int64_t now)
{
	struct export *export = mlink->monitor->export;

	if (export->identified)
		mlink->prober.expected = &export->root;
	update_health(mlink, counts, now);
	check_if_due(mlink, now);
	prober_tick(&mlink->prober, now);
	prober_probe(&mlink->prober, probe_interval(mlink, now), now);
}

/* A link that has been removed from the conf file keeps its previous expected name. */
void
monitor_link_set_tls_peer(struct monitored_link *mlink)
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
void
monitor_link_reload_tls(struct monitored_link *mlink, int64_t now)
{
	bool was_on = mlink->prober.tls.context != NULL, is_on;

	monitor_link_set_tls_peer(mlink);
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
