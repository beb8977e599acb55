#include "proxy/export/monitor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK (50 * MILLISECOND)
#define MIN_PROBE_INTERVAL (15 * MILLISECOND)
#define MAX_PROBE_INTERVAL (500 * MILLISECOND)

/* Between checks of a link on which the export is refused, and between probes of its root. */
#define CHECK_INTERVAL (2 * SECOND)

/* How many links are up, and how many of those are steady. */
struct link_counts {
	int up, steady;
};

static bool
is_active(const struct monitored_link *mlink)
{
	return mlink->entry->server != NULL;
}

static bool
is_mount_refused(const struct monitored_link *mlink)
{
	return mlink->refusal.text[0] != '\0';
}

static bool
root_differs(const struct monitored_link *mlink)
{
	return mlink->root_status == ROOT_DIFFERENT || mlink->root_status == ROOT_NO_EXPORT;
}

enum link_state
monitor_link_state(const struct monitored_link *mlink)
{
	return mlink->health.state == LINK_UP && is_mount_refused(mlink) ? LINK_REJECTED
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
		/* One that was drained does not come back by leaving the conf file. */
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

static void
publish_link(struct monitored_link *mlink)
{
	update_admin_state(mlink);
	mlink->link->max_in_flight = mlink->health.max_in_flight;
	mlink->link->use = MIN(mlink->health.use, mlink->max_use);
	if (is_mount_refused(mlink) && mlink->link->use > LINK_USE_LAST_RESORT)
		mlink->link->use = LINK_USE_LAST_RESORT;
	mlink->link->reset_generation = mlink->health.reset_generation;
	publish_responsiveness(mlink);
	/* Or a mount that follows the news would be refused until the next census. */
	if (is_active(mlink) && mlink->health.state != LINK_REJECTED)
		mlink->monitor->export->rejected = false;
	log_state_change(mlink);
}

/* Whether its prober has found an export that has not been judged yet. */
static bool
awaits_admission(const struct monitored_link *mlink)
{
	return is_active(mlink) && mlink->prober.step == PROBER_PROBING && !mlink->health.verified;
}

static void
reject_link(struct monitored_link *mlink, const char *reason, int64_t now)
{
	health_rejected(&mlink->health, reason, now);
	prober_disconnect(&mlink->prober, now);
	publish_link(mlink);
}

static enum server_trust
get_trust(const struct monitored_link *mlink)
{
	return registry_trust(mlink->monitor->registry, mlink->monitor->export, mlink->entry);
}

static void
set_trust(const struct monitored_link *mlink, enum server_trust trust)
{
	if (mlink->monitor->registry != NULL)
		registry_set_trust(mlink->monitor->registry, mlink->monitor->export, mlink->entry,
				   trust);
}

/* Lets a link whose prober is probing carry calls. */
static void
admit_link(struct monitored_link *mlink, int64_t now)
{
	struct errmsg errmsg;

	if (mlink->root_status == ROOT_SAME)
		set_trust(mlink, TRUST_CONFIRMED);
	mlink->link->mount_port = mlink->prober.mount_port;
	mlink->link->mount_refused = is_mount_refused(mlink);
	/* A link that was well has only been checked anew. */
	if (!mlink->health.verified) {
		link_set_endpoints(mlink->link, &mlink->prober.endpoints);
		link_take_error(mlink->link, &errmsg);
		health_verified(&mlink->health, now);
	}
	publish_link(mlink);
	mlink->link->checked_at = mlink->checked_at;
}

static void
reject_different_root(struct monitored_link *mlink, int64_t now)
{
	const struct monitor *monitor = mlink->monitor;
	const char *difference = identity_difference(&monitor->export->root, &mlink->identity);
	struct errmsg errmsg;

	if (mlink->root_status == ROOT_NO_EXPORT)
		errmsg = mlink->refusal;
	else if (get_trust(mlink) == TRUST_DIFFERED)
		errmsg_set(
			&errmsg,
			"its %s has changed while another server's had not, so it may be another "
			"NAS; it is used again once the other servers show the same change, or "
			"are taken out of servers",
			difference);
	else
		registry_describe_difference(monitor->registry, monitor->export, difference,
					     &errmsg);
	reject_link(mlink, errmsg.text, now);
}

static enum root_status
compare_identity(const struct monitored_link *mlink)
{
	const struct export *export = mlink->monitor->export;

	return export->identified && identity_difference(&export->root, &mlink->identity) == NULL
		       ? ROOT_SAME
		       : ROOT_DIFFERENT;
}

/* Whether it has found the export's identity and not failed since. */
static bool
shows_identity(const struct monitored_link *mlink)
{
	return is_active(mlink) && mlink->root_status == ROOT_SAME &&
	       (mlink->health.verified || awaits_admission(mlink));
}

/* An address that no link reaches is a witness too, as it may be the one that has the export. */
static size_t
collect_votes(const struct monitor *monitor, struct identity_vote *votes)
{
	bool presumed = false;
	size_t count = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];
		bool answers = root_differs(mlink) || shows_identity(mlink);

		if (!is_active(mlink) || (mlink->entry->leaving && !answers))
			continue;
		votes[count] = (struct identity_vote){ get_trust(mlink),
						       answers ? mlink->root_status : ROOT_UNKNOWN,
						       &mlink->identity,
						       mlink->checked_at >= monitor->differed_at };
		presumed |= votes[count++].trust == TRUST_PRESUMED;
	}
	if (!hostnames_all_have_links(&monitor->hostnames) ||
	    registry_has_unlisted_presumed(monitor->registry, monitor->export))
		votes[count++] = (struct identity_vote){ .trust = presumed ? TRUST_PRESUMED
									   : TRUST_CONFIRMED };
	return count;
}

/*
 * An address may have gone to another NAS while the others were down, and brought its identity. If
 * one of them comes back with the old identity before anything has been mounted, that was so.
 */
static const struct identity *
find_returning_identity(const struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->table.count && !monitor->export->mounted; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (is_active(mlink) && mlink->root_status == ROOT_DIFFERENT &&
		    get_trust(mlink) == TRUST_NONE &&
		    registry_had_identity(monitor->registry, monitor->export, mlink->entry,
					  &mlink->identity))
			return &mlink->identity;
	}
	return NULL;
}

static enum identity_status
decide_identity(struct monitor *monitor, int64_t now)
{
	const struct identity *new_identity = find_returning_identity(monitor);
	bool wait_for_silent = now - monitor->differed_at < monitor->export->config->link_timeout;
	struct identity_vote votes[IDENTITY_MAX_VOTES];
	enum identity_status status = IDENTITY_CHANGED;

	if (new_identity == NULL)
		status = identity_decide(votes, collect_votes(monitor, votes), wait_for_silent,
					 &new_identity);
	if (status == IDENTITY_CHANGED)
		monitor->new_identity = *new_identity;
	return status;
}

/* The NAS may refuse only one of this host's addresses, which says nothing against its own. */
static void
downgrade_trust(const struct monitored_link *mlink)
{
	const struct monitor *monitor = mlink->monitor;
	enum server_trust trust = get_trust(mlink);

	for (unsigned i = 0; i < monitor->table.count; i++)
		if (shows_identity(monitor->mlinks[i]) &&
		    address_equal(&monitor->mlinks[i]->entry->endpoints.server,
				  &mlink->entry->endpoints.server))
			return;
	if (trust != TRUST_NONE && trust != TRUST_DIFFERED)
		set_trust(mlink,
			  mlink->root_status == ROOT_DIFFERENT ? TRUST_DIFFERED : TRUST_WITHDREW);
}

/* For a link that differs. */
static void
apply_identity_status(struct monitored_link *mlink, int64_t now)
{
	enum identity_status status = mlink->monitor->identity_status;
	bool is_trusted = get_trust(mlink) != TRUST_NONE;

	if (status == IDENTITY_UNCHANGED)
		downgrade_trust(mlink);
	if (status == IDENTITY_WITHDRAWN && is_trusted && mlink->root_status == ROOT_NO_EXPORT) {
		if (mlink->prober.step == PROBER_PROBING)
			admit_link(mlink, now);
	} else if (status == IDENTITY_CHANGED || (status == IDENTITY_PENDING && is_trusted)) {
		health_lost(&mlink->health, "its export has changed; comparing it with the others",
			    now);
		publish_link(mlink);
	} else if (mlink->prober.step == PROBER_PROBING || mlink->health.verified) {
		reject_different_root(mlink, now);
	}
}

/* Admits or rejects the links whose probers have found something. */
static void
check_identities(struct monitor *monitor, int64_t now)
{
	enum identity_status previous = monitor->identity_status;
	bool any_differs = false;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		if (!is_active(mlink))
			continue;
		if (mlink->root_status == ROOT_SAME || mlink->root_status == ROOT_DIFFERENT)
			mlink->root_status = compare_identity(mlink);
		if (mlink->root_status == ROOT_SAME && awaits_admission(mlink))
			admit_link(mlink, now);
		any_differs |= root_differs(mlink);
	}
	monitor->identity_status = any_differs ? decide_identity(monitor, now) : IDENTITY_UNCHANGED;
	if (monitor->identity_status == IDENTITY_WITHDRAWN && previous != IDENTITY_WITHDRAWN) {
		monitor->withdrawal_pending = true;
		monitor->export->root_refused = true;
	}
	for (unsigned i = 0; i < monitor->table.count; i++)
		if (is_active(monitor->mlinks[i]) && root_differs(monitor->mlinks[i]))
			apply_identity_status(monitor->mlinks[i], now);
}

void
monitor_change_identity(struct monitor *monitor)
{
	struct export *export = monitor->export;
	int64_t now = clock_now();

	log_warning("%s: the export's %s has changed on the NAS; mount it anew if its handles are "
		    "stale",
		    ESCAPED(export->config->name),
		    identity_difference(&export->root, &monitor->new_identity));
	registry_change_identity(monitor->registry, export, &monitor->new_identity);
	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		if (!is_active(mlink))
			continue;
		if (mlink->root_status == ROOT_DIFFERENT && compare_identity(mlink) == ROOT_SAME)
			set_trust(mlink, TRUST_CONFIRMED);
		if (mlink->prober.step == PROBER_IDLE)
			prober_recheck_export(&mlink->prober);
	}
	check_identities(monitor, now);
}

bool
monitor_take_withdrawal(struct monitor *monitor)
{
	bool withdrawal = monitor->withdrawal_pending;

	monitor->withdrawal_pending = false;
	return withdrawal;
}

/* With nothing saved, a stray address that happens to answer first must not set the identity. */
static void
elect_first_identity(struct monitor *monitor, int64_t now)
{
	const struct identity *found[CONFIG_MAX_LINKS], *winner;
	unsigned count = monitor->table.count;
	size_t pending = 0;
	struct errmsg refusal;

	for (unsigned i = 0; i < count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		found[i] = awaits_admission(mlink) ? &mlink->prober.identity : NULL;
		pending += is_active(mlink) && !mlink->has_result;
	}
	if (now - monitor->started_at < monitor->export->config->link_timeout)
		pending += hostnames_pending_count(&monitor->hostnames);
	winner = identity_elect(found, count, pending);
	if (winner == NULL ||
	    registry_identify(monitor->registry, monitor->export, winner, &refusal))
		return;
	for (unsigned i = 0; i < count; i++)
		if (found[i] != NULL)
			reject_link(monitor->mlinks[i], refusal.text, now);
}

static void
handle_root_result(struct monitored_link *mlink, enum probe_result result, int64_t now)
{
	struct monitor *monitor = mlink->monitor;
	const struct prober *prober = &mlink->prober;
	enum root_status previous = mlink->root_status;
	bool same_identity = identity_difference(&mlink->identity, &prober->identity) == NULL;

	mlink->identity = prober->identity;
	mlink->root_status =
		result == PROBE_EXPORT_FOUND ? compare_identity(mlink) : ROOT_NO_EXPORT;
	mlink->refusal = prober->refusal;
	mlink->checked_at = prober->check_began_at;
	mlink->found_at = now;
	if (!monitor->export->identified)
		return;
	if (mlink->root_status == ROOT_SAME)
		admit_link(mlink, now);
	else if (get_trust(mlink) != TRUST_NONE &&
		 (mlink->root_status != previous || (previous == ROOT_DIFFERENT && !same_identity)))
		monitor->differed_at = now;
	check_identities(monitor, now);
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
		handle_root_result(mlink, result, now);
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
	publish_link(mlink);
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

/* What the best of the other links loses, or 1 if none is up. */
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

static int64_t
probe_time(const struct prober *prober, int64_t now)
{
	return MAX(prober->rtt, prober->sent_at != 0 ? now - prober->sent_at : 0);
}

/* Only a link on full duty can stand in for another. */
static void
count_link(struct link_counts *counts, const struct monitored_link *mlink, int sign, int64_t now)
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

	/* Kept current, so that two links are not both held out for the sake of each other. */
	count_link(counts, mlink, -1, now);
	inputs.others_up = counts->up > 0;
	inputs.others_steady = counts->steady > 0;
	prober_get_inputs(&mlink->prober, &inputs, now);
	inputs.probe_time = probe_time(&mlink->prober, now);
	health_tick(health, &inputs, now);
	handle_link_error(mlink, now);
	check_packet_loss(mlink, now);
	count_link(counts, mlink, 1, now);

	if (was_verified && !health->verified)
		prober_disconnect(&mlink->prober, now);
	else if (health_is_steady(health, now) && !is_mount_refused(mlink))
		prober_reset_backoff(&mlink->prober);
	mlink->link->prompt = health->state == LINK_UP && is_prompt(mlink, inputs.probe_time);
	mlink->link->checking_conns = health_is_checking_conns(health);
	if (mlink->prober.step == PROBER_PROBING)
		publish_probe_times(mlink);
	mlink->link->min_rtt = mlink->prober.min_rtt;
	publish_link(mlink);
}

/*
 * Calls that have just stopped getting replies call for a probe at once; a long wait does not. So
 * does another link that has gone silent, whose mutations move only if this one still answers.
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

static void
check_if_due(struct monitored_link *mlink, int64_t now)
{
	const struct monitor *monitor = mlink->monitor;
	struct prober *prober = &mlink->prober;
	int64_t check_after = monitor->export->links.check_after;

	if (!root_differs(mlink))
		check_after = MAX(check_after, monitor->differed_at);
	if (prober->check_began_at < check_after ||
	    (prober->step == PROBER_PROBING &&
	     (is_mount_refused(mlink) || !mlink->health.verified) && monitor->export->identified &&
	     now - mlink->found_at >= CHECK_INTERVAL)) {
		prober_recheck_export(prober);
	} else if (mlink->link->root_suspect && mlink->root_status == ROOT_SAME &&
		   now - mlink->root_probed_at >= CHECK_INTERVAL && prober_probe_root(prober)) {
		mlink->link->root_suspect = false;
		mlink->root_probed_at = now;
	}
}

static void
tick_link(struct monitored_link *mlink, struct link_counts *counts, int64_t now)
{
	struct export *export = mlink->monitor->export;

	if (export->identified)
		mlink->prober.expected = &export->root;
	update_health(mlink, counts, now);
	check_if_due(mlink, now);
	prober_tick(&mlink->prober, now);
	prober_probe(&mlink->prober, probe_interval(mlink, now), now);
}

static struct link_counts
count_links(struct monitor *monitor, int64_t now)
{
	struct linkset *links = &monitor->export->links;
	struct link_counts counts = { 0 };
	unsigned active = 0, rejected = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (!is_active(mlink))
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
		elect_first_identity(monitor, now);
	else
		check_identities(monitor, now);
	counts = count_links(monitor, now);
	for (unsigned i = 0; i < monitor->table.count; i++)
		if (is_active(monitor->mlinks[i]))
			tick_link(monitor->mlinks[i], &counts, now);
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

/* A link that has left the conf file keeps the name that it had. */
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
	if (!is_active(mlink) || entry->leaving)
		return;
	if (name == NULL)
		name = entry->server->host;
	if (name != NULL)
		snprintf(tls->name, sizeof(tls->name), "%s", name);
	else
		address_format(&entry->endpoints.server, tls->name);
}

/*
 * RFC 9289 section 5.2.1: under new certificates the NAS is judged anew, and a refusal ends all its
 * connections. None outlasts a change of `tls` itself.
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
	if (!is_active(mlink))
		return;
	if (was_on != is_on) {
		health_failed(&mlink->health, "connecting anew, as tls has changed", now);
		prober_disconnect(&mlink->prober, now);
	}
	prober_restart_tls(&mlink->prober);
}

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
		publish_link(mlink);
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
	publish_link(mlink);
}

/* Of each link's node and server, which a reload may have changed. */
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
		publish_link(monitor->mlinks[i]);
	/* So that nobody goes by an up_since that counts links which have left. */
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
			log_ratelimited(
				"%s: with those that have lately left, it has more than %d links; "
				"reload again in a minute",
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
