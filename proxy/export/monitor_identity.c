/*
 * Makes sure that all links lead to the same export. A link is admitted if its root matches the
 * export's identity. If a root differs, the links vote with identity_decide(), and the result says
 * whether to reject that link, change the identity, or treat the export as withdrawn. mounting.md
 * gives the rules. This runs on the main thread.
 */
#include "proxy/export/monitor_internal.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

/* Returns whether an export check is done, but the link is not admitted yet. */
static bool
awaits_admission(const struct monitored_link *mlink)
{
	return monitor_link_is_active(mlink) && mlink->check.step == CHECK_DONE &&
	       !mlink->health.verified;
}

static void
reject_link(struct monitored_link *mlink, const char *reason, int64_t now)
{
	bool was_in_use = mlink->health.use != LINK_USE_NONE;

	health_rejected(&mlink->health, reason, now);
	export_check_stop(&mlink->check, now);
	monitor_link_publish(mlink);
	/* The calls in flight must be answered by a server that has the export. */
	if (was_in_use && mlink->link->in_flight > 0)
		link_monitor_reset_conns(mlink->user.monitor);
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

static void
admit_link(struct monitored_link *mlink, int64_t now)
{
	if (mlink->root_status == ROOT_SAME)
		set_trust(mlink, TRUST_CONFIRMED);
	monitor_link_admit(mlink, now);
}

static void
reject_different_root(struct monitored_link *mlink, int64_t now)
{
	const struct monitor *monitor = mlink->monitor;
	const char *difference = identity_difference(&monitor->export->root, &mlink->identity);
	struct errmsg errmsg;

	if (mlink->root_status == ROOT_NO_EXPORT)
		errmsg = mlink->refusal;
	else if (export_is_prefix(monitor->export) &&
		 strcmp(monitor->export->root.path, mlink->identity.path) != 0)
		errmsg_set(&errmsg,
			   "it may be another NAS: it does not export %s below %s to this host, as "
			   "the other servers do or did",
			   ESCAPED(monitor->export->root.path),
			   ESCAPED(monitor->export->config->path));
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

/* Returns whether the link has reported the export's identity and has not failed since. */
static bool
shows_identity(const struct monitored_link *mlink)
{
	return monitor_link_is_active(mlink) && mlink->root_status == ROOT_SAME &&
	       (mlink->health.verified || awaits_admission(mlink));
}

/*
 * Fills `votes` and returns their number. Servers that have no link, such as a name that does not
 * resolve, share one vote of ROOT_UNKNOWN, because one of them may still have the export.
 */
static size_t
collect_votes(const struct monitor *monitor, struct identity_vote *votes)
{
	bool presumed = false;
	size_t count = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];
		bool answers = monitor_link_root_differs(mlink) || shows_identity(mlink);

		if (!monitor_link_is_active(mlink) || (mlink->entry->leaving && !answers))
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
 * Detects a mistaken change of identity. An address may have moved to another NAS while the other
 * servers were down, and so changed the identity. If one of those servers returns with the previous
 * identity before anything has been mounted, this returns that identity.
 */
static const struct identity *
find_returning_identity(const struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->table.count && !monitor->export->mounted; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (monitor_link_is_active(mlink) && mlink->root_status == ROOT_DIFFERENT &&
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

/*
 * Records that the link's server disagrees with a server that still has the export. This is skipped
 * if another link to the same address agrees, as the NAS may refuse just one of our local
 * addresses.
 */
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

/* Applies monitor->identity_status to a link whose root differs. */
static void
apply_identity_status(struct monitored_link *mlink, int64_t now)
{
	enum identity_status status = mlink->monitor->identity_status;
	bool is_trusted = get_trust(mlink) != TRUST_NONE;

	if (status == IDENTITY_UNCHANGED)
		downgrade_trust(mlink);
	if (status == IDENTITY_WITHDRAWN && is_trusted && mlink->root_status == ROOT_NO_EXPORT) {
		if (mlink->check.step == CHECK_DONE)
			admit_link(mlink, now);
	} else if (status == IDENTITY_CHANGED || (status == IDENTITY_PENDING && is_trusted)) {
		mlink->health.use = MIN(mlink->health.use, LINK_USE_PAUSED);
		health_lost(&mlink->health,
			    "the export's identity differs here; comparing with the other links",
			    now);
		monitor_link_publish(mlink);
	} else if (mlink->check.step == CHECK_DONE || mlink->health.verified) {
		reject_different_root(mlink, now);
	}
}

void
monitor_identity_check(struct monitor *monitor, int64_t now)
{
	enum identity_status previous = monitor->identity_status;
	bool any_differs = false;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		if (!monitor_link_is_active(mlink))
			continue;
		if (mlink->root_status == ROOT_SAME || mlink->root_status == ROOT_DIFFERENT)
			mlink->root_status = compare_identity(mlink);
		if (mlink->root_status == ROOT_SAME && awaits_admission(mlink))
			admit_link(mlink, now);
		any_differs |= monitor_link_root_differs(mlink);
	}
	monitor->identity_status = any_differs ? decide_identity(monitor, now) : IDENTITY_UNCHANGED;
	if (monitor->identity_status == IDENTITY_WITHDRAWN && previous != IDENTITY_WITHDRAWN) {
		monitor->withdrawal_pending = true;
		monitor->export->root_refused = true;
	}
	for (unsigned i = 0; i < monitor->table.count; i++)
		if (monitor_link_is_active(monitor->mlinks[i]) &&
		    monitor_link_root_differs(monitor->mlinks[i]))
			apply_identity_status(monitor->mlinks[i], now);
}

void
monitor_change_identity(struct monitor *monitor)
{
	struct export *export = monitor->export;
	int64_t now = clock_now();

	if (export_is_prefix(export))
		log_info("%s: links are now compared by the NAS's export /%s below %s",
			 ESCAPED(export->config->name), ESCAPED(monitor->new_identity.path),
			 ESCAPED(export->config->path));
	else
		log_warning("%s: the export's %s has changed on the NAS; mount it again if its "
			    "handles are stale",
			    ESCAPED(export->config->name),
			    identity_difference(&export->root, &monitor->new_identity));
	registry_change_identity(monitor->registry, export, &monitor->new_identity);
	for (unsigned i = 0; i < monitor->table.count; i++) {
		struct monitored_link *mlink = monitor->mlinks[i];

		if (!monitor_link_is_active(mlink))
			continue;
		if (mlink->root_status == ROOT_DIFFERENT && compare_identity(mlink) == ROOT_SAME)
			set_trust(mlink, TRUST_CONFIRMED);
		if (mlink->check.step == CHECK_IDLE)
			export_check_restart(&mlink->check, now);
	}
	monitor_identity_check(monitor, now);
}

bool
monitor_take_withdrawal(struct monitor *monitor)
{
	bool withdrawal = monitor->withdrawal_pending;

	monitor->withdrawal_pending = false;
	return withdrawal;
}

/* This is a vote, so that a wrong address cannot set the identity just by answering first. */
void
monitor_identity_elect(struct monitor *monitor, int64_t now)
{
	const struct identity *found[CONFIG_MAX_LINKS], *winner;
	unsigned count = monitor->table.count;
	size_t pending = 0;
	struct errmsg refusal;

	for (unsigned i = 0; i < count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		found[i] = awaits_admission(mlink) ? &mlink->check.identity : NULL;
		pending += monitor_link_is_active(mlink) && !mlink->has_result;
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

void
monitor_identity_handle_result(struct monitored_link *mlink, enum probe_result result, int64_t now)
{
	struct monitor *monitor = mlink->monitor;
	const struct export_check *check = &mlink->check;
	enum root_status previous = mlink->root_status;
	bool same_identity = identity_difference(&mlink->identity, &check->identity) == NULL;

	mlink->identity = check->identity;
	mlink->root_status = result == PROBE_OK ? compare_identity(mlink) : ROOT_NO_EXPORT;
	mlink->refusal = check->refusal;
	mlink->checked_at = check->checked_at;
	mlink->found_at = now;
	if (!monitor->export->identified)
		return;
	if (mlink->root_status == ROOT_SAME)
		admit_link(mlink, now);
	else if (get_trust(mlink) != TRUST_NONE &&
		 (mlink->root_status != previous || (previous == ROOT_DIFFERENT && !same_identity)))
		monitor->differed_at = now;
	monitor_identity_check(monitor, now);
}
