/*
 * The monitor's work on a single link: following its health, scheduling its export checks, and
 * publishing the result to the workers and the log. This runs on the main thread.
 */
#include "proxy/export/monitor_internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* A link shows as suspect if the check of a new connection takes this long, or half its timeout. */
#define MAX_UNCONFIRMED SECOND

/* The export check of a refused link, and a probe of the root, are repeated at this interval. */
#define CHECK_INTERVAL (2 * SECOND)

/* A link that is this many times as fast as all others together gets no loss test. */
#define MAX_RATE_FACTOR 3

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
	log_at(state == LINK_UP || !monitor_link_is_active(mlink) ? LOG_LEVEL_INFO
								  : LOG_LEVEL_WARNING,
	       "%s: %s%s%s is %s%s%s%s", ESCAPED(mlink->monitor->export->config->name),
	       address_format(&endpoints->server, server), local[0] != '\0' ? " from " : "", local,
	       health_state_name(state),
	       state == LINK_UP && mlink->user.settings.tls.context != NULL ? " under TLS" : "",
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

/*
 * A link that is not admitted remains a last resort only while its server is slow. Once that
 * answers again, it may be another NAS.
 */
static enum link_use
allowed_use(const struct monitored_link *mlink)
{
	const struct link_monitor *shared = mlink->user.monitor;
	enum link_use use = MIN(mlink->health.use, mlink->max_use);

	if (mlink->unconfirmed_since != 0 || shared->paused_since != 0 ||
	    (!mlink->health.verified && shared->health.verified))
		return MIN(use, LINK_USE_PAUSED);
	return monitor_link_mount_refused(mlink) ? MIN(use, LINK_USE_LAST_RESORT) : use;
}

void
monitor_link_publish(struct monitored_link *mlink)
{
	const struct link_monitor *shared = mlink->user.monitor;
	struct link *link = mlink->link;

	if (!mlink->health.verified)
		mlink->unconfirmed_since = 0;
	update_admin_state(mlink);
	link->max_in_flight = mlink->health.max_in_flight;
	link->use = allowed_use(mlink);
	link->prompt = mlink->health.state == LINK_UP && shared->shared.prompt;
	link->prompt_probe_at = shared->prompt_probe_at;
	link->min_rtt = shared->prober.min_rtt;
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
copy_shared_health(struct monitored_link *mlink, int64_t now)
{
	const struct health *shared = &mlink->user.monitor->health;
	int64_t since = shared->state == mlink->health.state ? mlink->health.since : now;

	mlink->health = *shared;
	mlink->health.since = since;
}

void
monitor_link_admit(struct monitored_link *mlink, int64_t now)
{
	mlink->link->mount_port = mlink->check.mount_port;
	mlink->link->mount_refused = monitor_link_mount_refused(mlink);
	mlink->unconfirmed_since = 0;
	mlink->check.passed = !monitor_link_mount_refused(mlink);
	copy_shared_health(mlink, now);
	monitor_link_publish(mlink);
	mlink->link->checked_at = mlink->checked_at;
}

/*
 * A link that is not admitted still copies the link monitor's failures, so that status shows their
 * reason. Its `use` can only fall, because only an export check may raise it.
 */
static void
follow_shared_health(struct monitored_link *mlink, int64_t now)
{
	const struct link_monitor *shared = mlink->user.monitor;
	enum link_use use = mlink->health.use;

	if (mlink->health.verified) {
		copy_shared_health(mlink, now);
	} else if (!shared->health.verified && shared->health.state != LINK_SUSPECT) {
		copy_shared_health(mlink, now);
		mlink->health.use = MIN(mlink->health.use, use);
	}
	mlink->has_result |= shared->has_result && !shared->health.verified;
}

/* An address may have moved to another NAS, so the loss of a connection calls for a check. */
static void
follow_reconnection(struct monitored_link *mlink, int64_t now)
{
	const struct link_monitor *shared = mlink->user.monitor;

	if (mlink->user.reconnected) {
		mlink->user.reconnected = false;
		mlink->root_status = ROOT_UNKNOWN;
		if (mlink->unconfirmed_since == 0)
			mlink->unconfirmed_since = now;
		export_check_reconnect(&mlink->check, now);
	} else if (mlink->unconfirmed_since != 0 &&
		   now - mlink->unconfirmed_since >=
			   MIN(shared->health.timeout / 2, MAX_UNCONFIRMED)) {
		health_lost(&mlink->health, shared->closed.reason.text, now);
	}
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
	struct export_check *check = &mlink->check;
	int64_t check_after = monitor->export->links.check_after;

	if (!monitor_link_root_differs(mlink))
		check_after = MAX(check_after, monitor->differed_at);
	if (check->began_at < check_after && check->step != CHECK_MOUNTING &&
	    check->step != CHECK_GETATTR) {
		export_check_restart(check, now);
		prober_skip_backoff(&mlink->user.monitor->prober);
	} else if (check->step == CHECK_DONE &&
		   (monitor_link_mount_refused(mlink) || !mlink->health.verified) &&
		   monitor->export->identified && now - mlink->found_at >= CHECK_INTERVAL) {
		export_check_restart(check, now);
	} else if (mlink->link->root_suspect && mlink->root_status == ROOT_SAME &&
		   now - mlink->root_probed_at >= CHECK_INTERVAL && check->step == CHECK_DONE) {
		export_check_probe_root(check, now);
		mlink->link->root_suspect = false;
		mlink->root_probed_at = now;
	}
}

static void
take_wanted_path(struct monitor *monitor)
{
	char *path = atomic_exchange(&monitor->export->wanted_path, NULL);

	if (path != NULL)
		snprintf(monitor->wanted_path, sizeof(monitor->wanted_path), "%s", path);
	free(path);
}

void
monitor_link_update(struct link_user *user, int64_t now)
{
	struct monitored_link *mlink = CONTAINER_OF(user, struct monitored_link, user);
	struct export *export = mlink->monitor->export;

	if (export->identified)
		mlink->check.expected = &export->root;
	follow_shared_health(mlink, now);
	follow_reconnection(mlink, now);
	monitor_link_publish(mlink);
	if (health_is_steady(&mlink->health, now) && !monitor_link_mount_refused(mlink))
		export_check_reset_backoff(&mlink->check);
	check_if_due(mlink, now);
	take_wanted_path(mlink->monitor);
	export_check_tick(&mlink->check, now);
}

/* Returns bytes per second, or 0 if that is not known. */
static double
bulk_rate(const struct link *link)
{
	double read = link->gauges[IO_CLASS_READ].rate, write = link->gauges[IO_CLASS_WRITE].rate;

	return MAX(read, write);
}

/* A drained or leaving link cannot replace another link, so it counts only for its loss. */
struct link_peers
monitor_link_get_peers(struct link_user *user, int64_t now)
{
	const struct monitor *monitor = CONTAINER_OF(user, struct monitored_link, user)->monitor;
	struct link_peers peers = { .lowest_loss = 1, .unresponsive_at = monitor->unresponsive_at };
	double own_rate = bulk_rate(user->link), peer_rate = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *peer = monitor->mlinks[i];

		if (&peer->user == user || peer->health.state != LINK_UP)
			continue;
		peers.lowest_loss = MIN(peers.lowest_loss, peer->user.monitor->loss.ratio);
		if (peer->admin_state == LINK_ADMIN_ENABLED) {
			peers.up = true;
			peers.steady |= health_is_steady(&peer->health, now);
			peer_rate += bulk_rate(peer->link) > 0 ? bulk_rate(peer->link) : own_rate;
		}
	}
	peers.too_slow = own_rate > MAX_RATE_FACTOR * peer_rate;
	return peers;
}

/*
 * A reload does not renew the TLS context of a removed export, so the hash includes `retired`. That
 * keeps the other exports from sharing its link.
 */
static uint64_t
hash_tls_files(const struct config_export *config)
{
	const char *files[] = { config->tls_ca, config->tls_cert, config->tls_key };
	uint64_t hash = config->retired;

	for (size_t i = 0; i < sizeof(files) / sizeof(files[0]); i++)
		hash = XXH3_64bits_withSeed(files[i], files[i] != NULL ? strlen(files[i]) : 0,
					    hash);
	return hash;
}

/* A link that has been removed from the conf file keeps its previous expected name. */
void
monitor_link_configure(struct monitored_link *mlink)
{
	const struct export *export = mlink->monitor->export;
	const struct config_export *config = export->config;
	const struct link_entry *entry = mlink->entry;
	struct link_settings *settings = &mlink->user.settings;
	const char *name = config->tls_name;

	assert(config->tls == (export->links.tls != NULL));
	mlink->check.config = config;
	settings->endpoints = entry->endpoints;
	settings->port = config->port;
	settings->connections = config->connections;
	settings->timeout = config->link_timeout;
	settings->tls.context = export->links.tls;
	settings->tls.alpn_optional = config->tls_alpn == ALPN_OPTIONAL;
	settings->tls_files = hash_tls_files(config);
	if (!monitor_link_is_active(mlink) || entry->leaving)
		return;
	if (name == NULL)
		name = entry->server->host;
	if (name != NULL)
		snprintf(settings->tls.name, sizeof(settings->tls.name), "%s", name);
	else
		address_format(&entry->endpoints.server, settings->tls.name);
}
