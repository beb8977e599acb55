#include "proxy/link/monitor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK (50 * MILLISECOND)
#define MIN_PROBE_INTERVAL (15 * MILLISECOND)
#define MAX_PROBE_INTERVAL (500 * MILLISECOND)

/* Between checks of a link on which the export is refused, and between probes of its root. */
#define CHECK_INTERVAL (2 * SECOND)

/* How many links are up, and how many of those are steady. */
struct census {
	int up, steady;
};

static bool
is_active(const struct watch *watch)
{
	return watch->member->server != NULL;
}

static bool
is_refused(const struct watch *watch)
{
	return watch->refusal.text[0] != '\0';
}

static bool
differs(const struct watch *watch)
{
	return watch->sighting == SIGHTING_OTHER || watch->sighting == SIGHTING_NO_EXPORT;
}

enum link_state
watch_state(const struct watch *watch)
{
	return watch->health.state == LINK_UP && is_refused(watch) ? LINK_REJECTED
								   : watch->health.state;
}

const char *
watch_reason(const struct watch *watch, struct reason *room)
{
	if (watch_state(watch) == watch->health.state)
		return watch->health.reason.text;
	return reason_set(room, "%s; %s", watch->refusal.text,
			  watch->sighting == SIGHTING_SAME
				  ? "the mounts that exist still work"
				  : "the mounts that exist get the NAS's errors");
}

static void
log_change(struct watch *watch)
{
	const struct endpoints *endpoints = &watch->member->endpoints;
	enum link_state state = watch_state(watch);
	char server[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];
	struct reason room;
	const char *reason = watch_reason(watch, &room);

	if (state == watch->logged_state && strcmp(reason, watch->logged_reason.text) == 0)
		return;
	watch->logged_state = state;
	reason_set(&watch->logged_reason, "%s", reason);
	address_format(&endpoints->local, local);
	log_at(state == LINK_UP ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s: %s%s%s is %s%s%s%s",
	       ESCAPED(watch->monitor->export->config->name),
	       address_format(&endpoints->server, server), local[0] != '\0' ? " from " : "", local,
	       link_state_name(state),
	       state == LINK_UP && watch->prober.tls.context != NULL ? " under TLS" : "",
	       reason[0] != '\0' ? ": " : "", reason);
}

static bool
is_drained(const struct watch *watch)
{
	const struct server_set *drained = watch->monitor->drained;
	const struct member *member = watch->member;

	return member->server != NULL && drained != NULL &&
	       config_servers_name(drained->servers, drained->count, member->server,
				   &member->endpoints.server);
}

static void
assign_duty(struct watch *watch)
{
	bool drained = is_drained(watch);

	if (watch->member->server != NULL && watch->member->leaving) {
		watch->duty = DUTY_LEAVING;
		/* One that was drained does not come back by leaving the conf file. */
		watch->most_use = MIN(watch->most_use, drained ? USE_OWED : USE_LAST_RESORT);
	} else {
		watch->duty = drained ? DUTY_DRAINED : DUTY_FULL;
		watch->most_use = drained ? USE_OWED : USE_FREELY;
	}
}

static void
publish_responsiveness(struct watch *watch)
{
	struct link *link = watch->link;
	bool unresponsive = health_is_unresponsive(&watch->health);

	if (unresponsive && link->unresponsive_since == 0) {
		link->unresponsive_since = watch->monitor->doubt_at = clock_now();
	} else if (!unresponsive && link->unresponsive_since != 0) {
		link->recovered_at = clock_now();
		link->unresponsive_since = 0;
	}
}

static void
publish(struct watch *watch)
{
	assign_duty(watch);
	watch->link->allowance = watch->health.allowance;
	watch->link->use = MIN(watch->health.use, watch->most_use);
	if (is_refused(watch) && watch->link->use > USE_LAST_RESORT)
		watch->link->use = USE_LAST_RESORT;
	watch->link->epoch = watch->health.epoch;
	publish_responsiveness(watch);
	/* Or a mount that follows the news would be refused until the next census. */
	if (is_active(watch) && watch->health.state != LINK_REJECTED)
		watch->monitor->export->rejected = false;
	log_change(watch);
}

/* Whether its prober has found an export that has not been judged yet. */
static bool
awaits_verdict(const struct watch *watch)
{
	return is_active(watch) && watch->prober.step == STEP_PROBE && !watch->health.verified;
}

static void
reject(struct watch *watch, const char *reason, int64_t now)
{
	health_rejected(&watch->health, reason, now);
	prober_rest(&watch->prober, now);
	publish(watch);
}

static enum server_standing
standing_of(const struct watch *watch)
{
	return registry_standing(watch->monitor->registry, watch->monitor->export, watch->member);
}

static void
set_standing(const struct watch *watch, enum server_standing standing)
{
	if (watch->monitor->registry != NULL)
		registry_set_standing(watch->monitor->registry, watch->monitor->export,
				      watch->member, standing);
}

/* Lets a link whose prober is probing carry calls. */
static void
admit(struct watch *watch, int64_t now)
{
	struct reason reason;

	if (watch->sighting == SIGHTING_SAME)
		set_standing(watch, STANDING_CONFIRMED);
	watch->link->mount_port = watch->prober.mount_port;
	watch->link->refuses_root = is_refused(watch);
	/* A link that was well has only been checked anew. */
	if (!watch->health.verified) {
		link_set_endpoints(watch->link, &watch->prober.endpoints);
		link_take_trouble(watch->link, &reason);
		health_verified(&watch->health, now);
	}
	publish(watch);
	watch->link->checked_at = watch->checked_at;
}

static void
reject_difference(struct watch *watch, int64_t now)
{
	const struct monitor *monitor = watch->monitor;
	const char *difference = identity_difference(&monitor->export->root, &watch->identity);
	struct reason reason;

	if (watch->sighting == SIGHTING_NO_EXPORT)
		reason = watch->refusal;
	else if (standing_of(watch) == STANDING_DIFFERED)
		reason_set(
			&reason,
			"its %s has changed while another server's had not, so it may be another "
			"NAS; it is used again once the other servers show the same change, or "
			"are taken out of servers",
			difference);
	else
		registry_explain_difference(monitor->registry, monitor->export, difference,
					    &reason);
	reject(watch, reason.text, now);
}

static enum root_sighting
compare_identity(const struct watch *watch)
{
	const struct export *export = watch->monitor->export;

	return export->identified && identity_difference(&export->root, &watch->identity) == NULL
		       ? SIGHTING_SAME
		       : SIGHTING_OTHER;
}

/* Whether it has found the export's identity and not failed since. */
static bool
shows_identity(const struct watch *watch)
{
	return is_active(watch) && watch->sighting == SIGHTING_SAME &&
	       (watch->health.verified || awaits_verdict(watch));
}

/* An address that no link reaches is a witness too, as it may be the one that has the export. */
static size_t
gather_witnesses(const struct monitor *monitor, struct witness *witnesses)
{
	bool presumed = false;
	size_t count = 0;

	for (unsigned i = 0; i < monitor->roster.count; i++) {
		const struct watch *watch = monitor->watches[i];
		bool answers = differs(watch) || shows_identity(watch);

		if (!is_active(watch) || (watch->member->leaving && !answers))
			continue;
		witnesses[count] = (struct witness){ standing_of(watch),
						     answers ? watch->sighting : SIGHTING_NONE,
						     &watch->identity,
						     watch->checked_at >= monitor->differed_at };
		presumed |= witnesses[count++].standing == STANDING_PRESUMED;
	}
	if (!hostnames_all_have_links(&monitor->hostnames) ||
	    registry_lacks_presumed(monitor->registry, monitor->export))
		witnesses[count++] = (struct witness){ .standing = presumed ? STANDING_PRESUMED
									    : STANDING_CONFIRMED };
	return count;
}

/*
 * An address may have gone to another NAS while the others were down, and brought its identity. If
 * one of them comes back with the old identity before anything has been mounted, that was so.
 */
static const struct identity *
find_returning_identity(const struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->roster.count && !monitor->export->mounted; i++) {
		const struct watch *watch = monitor->watches[i];

		if (is_active(watch) && watch->sighting == SIGHTING_OTHER &&
		    standing_of(watch) == STANDING_NONE &&
		    registry_had_identity(monitor->registry, monitor->export, watch->member,
					  &watch->identity))
			return &watch->identity;
	}
	return NULL;
}

static enum review
hold_review(struct monitor *monitor, int64_t now)
{
	const struct identity *successor = find_returning_identity(monitor);
	bool patient = now - monitor->differed_at < monitor->export->config->link_timeout;
	struct witness witnesses[REVIEW_MAX_WITNESSES];
	enum review review = REVIEW_CHANGED;

	if (successor == NULL)
		review = review_identity(witnesses, gather_witnesses(monitor, witnesses), patient,
					 &successor);
	if (review == REVIEW_CHANGED)
		monitor->successor = *successor;
	return review;
}

/* The NAS may refuse only one of this host's addresses, which says nothing against its own. */
static void
note_disagreement(const struct watch *watch)
{
	const struct monitor *monitor = watch->monitor;
	enum server_standing standing = standing_of(watch);

	for (unsigned i = 0; i < monitor->roster.count; i++)
		if (shows_identity(monitor->watches[i]) &&
		    address_equal(&monitor->watches[i]->member->endpoints.server,
				  &watch->member->endpoints.server))
			return;
	if (standing != STANDING_NONE && standing != STANDING_DIFFERED)
		set_standing(watch, watch->sighting == SIGHTING_OTHER ? STANDING_DIFFERED
								      : STANDING_WITHDREW);
}

/* For a link that differs. */
static void
apply_review(struct watch *watch, int64_t now)
{
	enum review review = watch->monitor->review;
	bool has_standing = standing_of(watch) != STANDING_NONE;

	if (review == REVIEW_UNCHANGED)
		note_disagreement(watch);
	if (review == REVIEW_WITHDRAWN && has_standing && watch->sighting == SIGHTING_NO_EXPORT) {
		if (watch->prober.step == STEP_PROBE)
			admit(watch, now);
	} else if (review == REVIEW_CHANGED || (review == REVIEW_PENDING && has_standing)) {
		health_lost(&watch->health, "its export has changed; comparing it with the others",
			    now);
		publish(watch);
	} else if (watch->prober.step == STEP_PROBE || watch->health.verified) {
		reject_difference(watch, now);
	}
}

/* Admits or rejects the links whose probers have found something. */
static void
review_links(struct monitor *monitor, int64_t now)
{
	enum review before = monitor->review;
	bool any_differs = false;

	for (unsigned i = 0; i < monitor->roster.count; i++) {
		struct watch *watch = monitor->watches[i];

		if (!is_active(watch))
			continue;
		if (watch->sighting == SIGHTING_SAME || watch->sighting == SIGHTING_OTHER)
			watch->sighting = compare_identity(watch);
		if (watch->sighting == SIGHTING_SAME && awaits_verdict(watch))
			admit(watch, now);
		any_differs |= differs(watch);
	}
	monitor->review = any_differs ? hold_review(monitor, now) : REVIEW_UNCHANGED;
	if (monitor->review == REVIEW_WITHDRAWN && before != REVIEW_WITHDRAWN) {
		monitor->withdrawal = true;
		monitor->export->root_refused = true;
	}
	for (unsigned i = 0; i < monitor->roster.count; i++)
		if (is_active(monitor->watches[i]) && differs(monitor->watches[i]))
			apply_review(monitor->watches[i], now);
}

void
monitor_change_identity(struct monitor *monitor)
{
	struct export *export = monitor->export;
	int64_t now = clock_now();

	log_warning("%s: the export's %s has changed on the NAS; mount it anew if its handles are "
		    "stale",
		    ESCAPED(export->config->name),
		    identity_difference(&export->root, &monitor->successor));
	registry_change_identity(monitor->registry, export, &monitor->successor);
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		struct watch *watch = monitor->watches[i];

		if (!is_active(watch))
			continue;
		if (watch->sighting == SIGHTING_OTHER && compare_identity(watch) == SIGHTING_SAME)
			set_standing(watch, STANDING_CONFIRMED);
		if (watch->prober.step == STEP_REST)
			prober_check_anew(&watch->prober);
	}
	review_links(monitor, now);
}

bool
monitor_take_withdrawal(struct monitor *monitor)
{
	bool withdrawal = monitor->withdrawal;

	monitor->withdrawal = false;
	return withdrawal;
}

/* With nothing saved, a stray address that happens to answer first must not set the identity. */
static void
hold_election(struct monitor *monitor, int64_t now)
{
	const struct identity *found[CONFIG_MAX_LINKS], *winner;
	unsigned count = monitor->roster.count;
	size_t pending = 0;
	struct reason refusal;

	for (unsigned i = 0; i < count; i++) {
		const struct watch *watch = monitor->watches[i];

		found[i] = awaits_verdict(watch) ? &watch->prober.identity : NULL;
		pending += is_active(watch) && !watch->reported;
	}
	if (now - monitor->started_at < monitor->export->config->link_timeout)
		pending += hostnames_untried(&monitor->hostnames);
	winner = identity_elect(found, count, pending);
	if (winner == NULL ||
	    registry_identify(monitor->registry, monitor->export, winner, &refusal))
		return;
	for (unsigned i = 0; i < count; i++)
		if (found[i] != NULL)
			reject(monitor->watches[i], refusal.text, now);
}

static void
take_sighting(struct watch *watch, enum finding finding, int64_t now)
{
	struct monitor *monitor = watch->monitor;
	const struct prober *prober = &watch->prober;
	enum root_sighting before = watch->sighting;
	bool same_identity = identity_difference(&watch->identity, &prober->identity) == NULL;

	watch->identity = prober->identity;
	watch->sighting = finding == FINDING_EXPORT ? compare_identity(watch) : SIGHTING_NO_EXPORT;
	watch->refusal = prober->refusal;
	watch->checked_at = prober->began_at;
	watch->found_at = now;
	if (!monitor->export->identified)
		return;
	if (watch->sighting == SIGHTING_SAME)
		admit(watch, now);
	else if (standing_of(watch) != STANDING_NONE &&
		 (watch->sighting != before || (before == SIGHTING_OTHER && !same_identity)))
		monitor->differed_at = now;
	review_links(monitor, now);
}

static void
on_finding(struct prober *prober, enum finding finding, const char *reason)
{
	struct watch *watch = CONTAINER_OF(prober, struct watch, prober);
	int64_t now = clock_now();

	watch->reported = true;
	switch (finding) {
	case FINDING_EXPORT:
	case FINDING_NO_EXPORT:
		take_sighting(watch, finding, now);
		return;
	case FINDING_LOST:
		health_lost(&watch->health, reason, now);
		break;
	case FINDING_FAILED:
		health_failed(&watch->health, reason, now);
		break;
	case FINDING_UNANSWERED:
		health_unanswered(&watch->health, reason, now);
		break;
	case FINDING_REFUSED:
		health_rejected(&watch->health, reason, now);
		break;
	}
	watch->sighting = SIGHTING_NONE;
	publish(watch);
}

static void
take_trouble(struct watch *watch, int64_t now)
{
	struct reason reason;
	enum link_trouble trouble = link_take_trouble(watch->link, &reason);

	if (trouble == TROUBLE_LOST)
		health_lost(&watch->health, reason.text, now);
	else if (trouble == TROUBLE_FAULTY)
		health_faulty(&watch->health, reason.text, now);
	else if (trouble == TROUBLE_FAILED)
		health_failed(&watch->health, reason.text, now);
}

/* What the best of the other links loses, or 1 if none is up. */
static double
least_loss(const struct watch *watch)
{
	const struct monitor *monitor = watch->monitor;
	double least = 1;

	for (unsigned i = 0; i < monitor->roster.count; i++)
		if (monitor->watches[i] != watch && monitor->watches[i]->health.state == LINK_UP)
			least = MIN(least, monitor->watches[i]->loss.share);
	return least;
}

static void
take_losses(struct watch *watch, int64_t now)
{
	struct reason reason;

	if (!loss_is_fault(&watch->loss, 0) || !loss_is_fault(&watch->loss, least_loss(watch)))
		return;
	reason_set(&reason, "it loses about %.0f%% of its packets", 100 * watch->loss.share);
	watch->loss.share = watch->loss.last_share = 0;
	health_faulty(&watch->health, reason.text, now);
}

static int64_t
probe_time(const struct prober *prober, int64_t now)
{
	return MAX(prober->round_trip, prober->asked_at != 0 ? now - prober->asked_at : 0);
}

/* Only a link on full duty can stand in for another. */
static void
enlist(struct census *census, const struct watch *watch, int sign, int64_t now)
{
	if (watch->duty == DUTY_FULL) {
		census->up += sign * (watch->health.state == LINK_UP);
		census->steady += sign * health_steady(&watch->health, now);
	}
}

static bool
is_prompt(const struct watch *watch, int64_t probe_time)
{
	return probe_time < watch->health.timeout / 8;
}

static void
publish_probe(struct watch *watch)
{
	const struct prober *prober = &watch->prober;

	watch->link->probed_at = prober->answered_at;
	if (is_prompt(watch, prober->answered_at - prober->last_asked_at))
		watch->link->prompt_probe_at = prober->last_asked_at;
}

static void
judge(struct watch *watch, struct census *census, int64_t now)
{
	struct health *health = &watch->health;
	bool was_verified = health->verified;
	struct health_signs signs = { .data_heard_at = watch->link->heard_at };

	/* Kept current, so that two links are not both held out for the sake of each other. */
	enlist(census, watch, -1, now);
	signs.others_up = census->up > 0;
	signs.others_steady = census->steady > 0;
	prober_signs(&watch->prober, &signs, now);
	signs.probe_time = probe_time(&watch->prober, now);
	health_tick(health, &signs, now);
	take_trouble(watch, now);
	take_losses(watch, now);
	enlist(census, watch, 1, now);

	if (was_verified && !health->verified)
		prober_rest(&watch->prober, now);
	else if (health_steady(health, now) && !is_refused(watch))
		prober_forgive(&watch->prober);
	watch->link->prompt = health->state == LINK_UP && is_prompt(watch, signs.probe_time);
	watch->link->under_review = health_is_under_review(health);
	if (watch->prober.step == STEP_PROBE)
		publish_probe(watch);
	watch->link->least_round_trip = watch->prober.least_round_trip;
	publish(watch);
}

/*
 * Calls that have just stopped getting replies call for a probe at once; a long wait does not. So
 * does another link that has gone silent, whose mutations move only if this one still answers.
 */
static int64_t
probe_interval(struct watch *watch, int64_t now)
{
	int64_t usual = MIN(watch->health.timeout / 4, MAX_PROBE_INTERVAL), quiet;

	if (watch->link->in_flight == 0)
		watch->idle_at = now;
	if (watch->prober.last_asked_at < watch->monitor->doubt_at)
		return 0;
	quiet = now - MAX(watch->idle_at, watch->link->heard_at);
	return quiet < MIN_PROBE_INTERVAL ? usual : MIN(MAX(quiet / 4, MIN_PROBE_INTERVAL), usual);
}

static void
check_if_due(struct watch *watch, int64_t now)
{
	const struct monitor *monitor = watch->monitor;
	struct prober *prober = &watch->prober;
	int64_t wanted = monitor->export->links.check_after;

	if (!differs(watch))
		wanted = MAX(wanted, monitor->differed_at);
	if (prober->began_at < wanted ||
	    (prober->step == STEP_PROBE && (is_refused(watch) || !watch->health.verified) &&
	     monitor->export->identified && now - watch->found_at >= CHECK_INTERVAL)) {
		prober_check_anew(prober);
	} else if (watch->link->root_in_doubt && watch->sighting == SIGHTING_SAME &&
		   now - watch->root_probed_at >= CHECK_INTERVAL && prober_probe_root(prober)) {
		watch->link->root_in_doubt = false;
		watch->root_probed_at = now;
	}
}

static void
tend(struct watch *watch, struct census *census, int64_t now)
{
	struct export *export = watch->monitor->export;

	if (export->identified)
		watch->prober.expected = &export->root;
	judge(watch, census, now);
	check_if_due(watch, now);
	prober_tick(&watch->prober, now);
	prober_probe(&watch->prober, probe_interval(watch, now), now);
}

static struct census
take_census(struct monitor *monitor, int64_t now)
{
	struct linkset *links = &monitor->export->links;
	struct census census = { 0 };
	unsigned active = 0, rejected = 0;

	for (unsigned i = 0; i < monitor->roster.count; i++) {
		const struct watch *watch = monitor->watches[i];

		if (!is_active(watch))
			continue;
		active++;
		rejected += watch->health.state == LINK_REJECTED;
		enlist(&census, watch, 1, now);
		if (watch->link->in_flight > 0 || watch->calls.per_second > 0)
			monitor->busy_at = now;
	}
	monitor->export->rejected = active > 0 && rejected == active &&
				    monitor->review != REVIEW_PENDING &&
				    monitor->review != REVIEW_CHANGED;
	if ((census.up == 0) != (links->up_since == 0))
		links->up_since = census.up > 0 ? now : 0;
	return census;
}

static void
follow(struct trend *trend, uint64_t count, int64_t elapsed)
{
	trend->per_second = (double)(count - trend->count) / clock_seconds(elapsed);
	trend->count = count;
}

static void
sample_counters(struct monitor *monitor, int64_t now)
{
	int64_t elapsed = now - monitor->sampled_at;

	if (elapsed < SECOND)
		return;
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		struct watch *watch = monitor->watches[i];

		loss_sample(&watch->loss, watch->link->segments, watch->link->losses);
		follow(&watch->calls, watch->link->calls, elapsed);
		follow(&watch->bytes_read, watch->link->bytes_read, elapsed);
		follow(&watch->bytes_written, watch->link->bytes_written, elapsed);
	}
	monitor->sampled_at = now;
}

int64_t
monitor_tick(struct monitor *monitor, int64_t now)
{
	struct census census;

	hostnames_tick(&monitor->hostnames, now);
	if (!monitor->export->identified)
		hold_election(monitor, now);
	else
		review_links(monitor, now);
	census = take_census(monitor, now);
	for (unsigned i = 0; i < monitor->roster.count; i++)
		if (is_active(monitor->watches[i]))
			tend(monitor->watches[i], &census, now);
	sample_counters(monitor, now);
	return now - monitor->busy_at < SECOND ? BUSY_TICK : IDLE_TICK;
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct monitor *monitor = argument;
	struct timeval delay = clock_timeval(monitor_tick(monitor, clock_now()));

	(void)fd, (void)what;
	evtimer_add(monitor->tick, &delay);
}

/* A link that has left the conf file keeps the name that it had. */
static void
aim_tls(struct watch *watch)
{
	const struct export *export = watch->monitor->export;
	const struct member *member = watch->member;
	struct tls_peer *tls = &watch->prober.tls;
	const char *name = export->config->tls_name;

	assert(export->config->tls == (export->links.tls != NULL));
	tls->context = export->links.tls;
	tls->alpn_optional = export->config->tls_alpn == ALPN_OPTIONAL;
	if (!is_active(watch) || member->leaving)
		return;
	if (name == NULL)
		name = member->server->host;
	if (name != NULL)
		snprintf(tls->name, sizeof(tls->name), "%s", name);
	else
		address_format(&member->endpoints.server, tls->name);
}

/*
 * RFC 9289 section 5.2.1: under new certificates the NAS is judged anew, and a refusal ends all its
 * connections. None outlasts a change of `tls` itself.
 */
static void
renew_tls(struct watch *watch, int64_t now)
{
	bool was_on = watch->prober.tls.context != NULL, is_on;

	aim_tls(watch);
	is_on = watch->prober.tls.context != NULL;
	if (!was_on && !is_on)
		return;
	link_set_tls(watch->link, &watch->prober.tls);
	if (!is_active(watch))
		return;
	if (was_on != is_on) {
		health_failed(&watch->health, "connecting anew, as tls has changed", now);
		prober_rest(&watch->prober, now);
	}
	prober_recheck(&watch->prober);
}

static void
on_roster_change(struct roster *roster, unsigned place)
{
	struct monitor *monitor = CONTAINER_OF(roster, struct monitor, roster);
	const struct config_export *config = monitor->export->config;
	const struct member *member = &roster->members[place];
	struct linkset *links = &monitor->export->links;
	struct watch *watch = monitor->watches[place];
	int64_t now = clock_now();

	if (member->server == NULL) {
		health_failed(&watch->health,
			      member->leaving ? "it has left the conf file"
					      : "its host name no longer has this address",
			      now);
		linkset_assign(links, place, member->node, NULL, &member->endpoints.server);
		prober_rest(&watch->prober, now);
		publish(watch);
		return;
	}
	if (watch == NULL) {
		watch = monitor->watches[place] = NEW(struct watch);
		linkset_add(links);
	}
	*watch = (struct watch){ .monitor = monitor,
				 .member = member,
				 .link = links->links[place],
				 .prober = { .base = monitor->base,
					     .config = config,
					     .endpoints = member->endpoints,
					     .found = on_finding },
				 .health.epoch = links->links[place]->epoch };
	link_reset(watch->link);
	aim_tls(watch);
	link_set_tls(watch->link, &watch->prober.tls);
	linkset_assign(links, place, member->node, member->server, &member->endpoints.server);
	health_init(&watch->health, config->link_timeout, now);
	watch->logged_reason = watch->health.reason;
	watch->most_use = USE_FREELY;
	publish(watch);
}

/* Of each link's node and server, which a reload may have changed. */
static void
tell_workers(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		const struct member *member = &monitor->roster.members[i];

		linkset_assign(&monitor->export->links, i, member->node, member->server,
			       &member->endpoints.server);
	}
	monitor_assign_duties(monitor);
}

void
monitor_assign_duties(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->roster.count; i++)
		publish(monitor->watches[i]);
	/* So that nobody goes by an up_since that counts links which have left. */
	take_census(monitor, clock_now());
}

static void
on_resolved(struct hostnames *hostnames)
{
	tell_workers(CONTAINER_OF(hostnames, struct monitor, hostnames));
}

void
monitor_update(struct monitor *monitor)
{
	const struct config_export *config = monitor->export->config;
	unsigned known = monitor->roster.count;

	monitor->export->links.timeout = config->link_timeout;
	roster_update(&monitor->roster, config);
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		monitor->watches[i]->prober.config = config;
		monitor->watches[i]->health.timeout = config->link_timeout;
	}
	hostnames_update(&monitor->hostnames);
	for (size_t i = 0; i < config->server_count && !config->retired; i++) {
		const struct config_server *server = &config->servers[i];

		if (server->host == NULL &&
		    !roster_see(&monitor->roster, server, &server->address, clock_now()))
			log_ratelimited(
				"%s: with those that have lately left, it has more than %d links; "
				"reload again in a minute",
				ESCAPED(config->name), CONFIG_MAX_LINKS);
	}
	for (unsigned i = 0; i < known; i++)
		renew_tls(monitor->watches[i], clock_now());
	tell_workers(monitor);
}

struct monitor *
monitor_new(struct event_base *base, struct export *export, struct registry *registry,
	    struct workqueue *dns, const struct server_set *drained)
{
	struct monitor *monitor = NEW(struct monitor);

	monitor->base = base;
	monitor->export = export;
	monitor->registry = registry;
	monitor->hostnames = (struct hostnames){ .roster = &monitor->roster,
						 .dns = dns,
						 .resolved = on_resolved };
	monitor->drained = drained;
	monitor->review = REVIEW_UNCHANGED;
	monitor->roster.changed = on_roster_change;
	monitor->started_at = monitor->sampled_at = monitor->busy_at = clock_now();
	monitor_update(monitor);
	monitor->tick = must(evtimer_new(base, on_tick, monitor));
	event_active(monitor->tick, EV_TIMEOUT, 0);
	return monitor;
}

void
monitor_free(struct monitor *monitor)
{
	for (unsigned i = 0; i < monitor->roster.count; i++) {
		prober_rest(&monitor->watches[i]->prober, clock_now());
		free(monitor->watches[i]);
	}
	event_free(monitor->tick);
	hostnames_clear(&monitor->hostnames);
	free(monitor);
}
