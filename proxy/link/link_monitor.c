#include "proxy/link/link_monitor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The ticks are faster while calls are flowing, so that silence is noticed sooner. */
#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK (50 * MILLISECOND)

/* probe_interval() stays between these limits. */
#define MIN_PROBE_INTERVAL (15 * MILLISECOND)
#define MAX_PROBE_INTERVAL (500 * MILLISECOND)

/* Calls of this many bytes in all cannot fill a queue. */
#define LIGHT_LOAD 20000

/* This gives every worker time to stop using a shared_link before it gets other addresses. */
#define REUSE_DELAY MINUTE

struct link_monitors {
	struct event_base *base;
	struct event *timer;
	struct link_monitor **items; /* by the index of the shared_link */
	unsigned count;
	int64_t busy_at;
};

static bool
is_prompt(const struct link_monitor *monitor, int64_t probe_time)
{
	return probe_time < monitor->health.timeout / 8;
}

static void
publish(struct link_monitor *monitor, int64_t now)
{
	struct shared_link *shared = &monitor->shared;
	const struct health *health = &monitor->health;
	struct link_user *user;

	if (!health->verified)
		monitor->paused_since = 0;
	shared->healthy = health->use == LINK_USE_NORMAL;
	shared->unresponsive = health_is_unresponsive(health);
	shared->checking_conns = health_is_checking_conns(health);
	shared->max_conns = conn_limit_get(&monitor->limit, now);
	/* The users are updated first, so that the calls of a reset connection avoid this link. */
	LIST_FOREACH(user, &monitor->users, entry)
		user->update(user, now);
	shared->reset_generation = health->reset_generation;
}

void
link_monitor_reset_conns(struct link_monitor *monitor)
{
	monitor->shared.reset_generation = ++monitor->health.reset_generation;
}

static void
mark_reconnected(struct link_monitor *monitor)
{
	struct link_user *user;

	LIST_FOREACH(user, &monitor->users, entry)
		user->reconnected = true;
}

static void
mark_roots_suspect(struct link_monitor *monitor)
{
	struct link_user *user;

	LIST_FOREACH(user, &monitor->users, entry)
		user->link->root_suspect = true;
}

static void
disconnect(struct link_monitor *monitor, int64_t now)
{
	prober_disconnect(&monitor->prober, now);
	mark_reconnected(monitor);
}

/*
 * This resets `steady_since`, so that the link does not count as evidence that the NAS as a whole
 * is healthy.
 */
static void
pause_after_closing(struct link_monitor *monitor, int64_t opened_at, const char *reason,
		    int64_t now)
{
	if (monitor->paused_since == 0)
		monitor->closed.opened_at = 0;
	monitor->closed.opened_at = MAX(monitor->closed.opened_at, opened_at);
	errmsg_set(&monitor->closed.reason, "%s", reason);
	monitor->paused_since = monitor->health.steady_since = now;
}

/* A reply to a newer probe shows that the server is still there, and has chosen to close. */
static void
resume_if_probed(struct link_monitor *monitor, int64_t now)
{
	char server[ADDRESS_TEXT_SIZE];

	if (monitor->paused_since == 0 || monitor->prober.step != PROBER_PROBING ||
	    monitor->prober.last_sent_at < monitor->paused_since)
		return;
	conn_limit_record(&monitor->limit, monitor->closed.opened_at, monitor->shared.conns,
			  monitor->paused_since);
	monitor->paused_since = 0;
	if (!shared_link_is_limited(&monitor->shared) &&
	    conn_limit_get(&monitor->limit, now) != CONNS_UNLIMITED)
		log_warning(
			"%s keeps closing connections, perhaps because it has too many; opening "
			"fewer",
			address_format(&monitor->settings.endpoints.server, server));
}

static void
handle_connected(struct link_monitor *monitor, int64_t now)
{
	struct link_report outdated;

	shared_link_set_endpoints(&monitor->shared, &monitor->prober.endpoints);
	if (monitor->health.verified) {
		resume_if_probed(monitor, now);
		return;
	}
	shared_link_take_report(&monitor->shared, &outdated);
	health_verified(&monitor->health, now);
}

static void
on_probe_result(struct prober *prober, enum probe_result result, const char *reason)
{
	struct link_monitor *monitor = CONTAINER_OF(prober, struct link_monitor, prober);
	int64_t now = clock_now();

	monitor->has_result = true;
	if (result == PROBE_OK)
		handle_connected(monitor, now);
	else if (result == PROBE_CLOSED)
		pause_after_closing(monitor, prober->connected_at, reason, now);
	else if (result == PROBE_LOST)
		health_lost(&monitor->health, reason, now);
	else if (result == PROBE_UNANSWERED)
		health_unanswered(&monitor->health, reason, now);
	else if (result == PROBE_REFUSED)
		health_rejected(&monitor->health, reason, now);
	else
		health_failed(&monitor->health, reason, now);
	if (result != PROBE_OK)
		mark_reconnected(monitor);
	publish(monitor, now);
}

static void
handle_report(struct link_monitor *monitor, int64_t now)
{
	struct link_report report;

	if (!shared_link_take_report(&monitor->shared, &report))
		return;
	if (report.error == LINK_ERROR_CLOSED && !shared_link_is_limited(&monitor->shared))
		mark_reconnected(monitor);
	if (report.error == LINK_ERROR_CLOSED)
		pause_after_closing(monitor, report.opened_at, report.reason.text, now);
	else if (report.error == LINK_ERROR_LOST)
		health_lost(&monitor->health, report.reason.text, now);
	else if (report.error == LINK_ERROR_FAULTY)
		health_faulty(&monitor->health, report.reason.text, now);
	else
		health_failed(&monitor->health, report.reason.text, now);
}

static void
check_packet_loss(struct link_monitor *monitor, const struct link_peers *peers, int64_t now)
{
	struct loss_test *test = &monitor->health.loss_test;
	char server[ADDRESS_TEXT_SIZE];

	if (test->found_full)
		log_info("%s loses about %.0f%% of its packets because it is full; it stays in use",
			 address_format(&monitor->settings.endpoints.server, server),
			 100 * test->ratio);
	test->found_full = false;
	if (now - monitor->sampled_at >= SECOND) {
		health_sample_loss(&monitor->loss, monitor->shared.segments,
				   monitor->shared.losses);
		monitor->sampled_at = now;
	}
	if (health_is_lossy(&monitor->loss, peers->lowest_loss) && !peers->too_slow)
		health_suspect_loss(&monitor->health, monitor->loss.ratio, now);
}

/*
 * Combines the users' link_peers. If this is the last working link of any export, the result shows
 * no other link as up, so that it is not held down.
 */
static struct link_peers
get_peers(struct link_monitor *monitor, int64_t now)
{
	struct link_peers all = { .lowest_loss = 1 };
	struct link_user *user;
	bool needed = false;

	LIST_FOREACH(user, &monitor->users, entry) {
		struct link_peers peers = user->get_peers(user, now);

		if (user->health->state == LINK_REJECTED)
			continue;
		needed |= user->health->use != LINK_USE_NONE && !peers.up;
		all.up |= peers.up;
		all.steady |= peers.steady;
		all.too_slow |= peers.too_slow;
		all.lowest_loss = MIN(all.lowest_loss, peers.lowest_loss);
		all.unresponsive_at = MAX(all.unresponsive_at, peers.unresponsive_at);
	}
	all.up &= !needed;
	all.steady &= !needed;
	return all;
}

/* A COMMIT can take long, but puts no load on the link. */
static bool
is_loaded(const struct link_monitor *monitor)
{
	const struct link_user *user;
	uint64_t bytes = 0;

	LIST_FOREACH(user, &monitor->users, entry)
		for (enum io_class io_class = 0; io_class < IO_CLASS_COMMIT; io_class++)
			bytes += user->link->gauges[io_class].outstanding;
	return bytes > LIGHT_LOAD;
}

static void
update_health(struct link_monitor *monitor, const struct link_peers *peers, int64_t now)
{
	struct health *health = &monitor->health;
	struct prober *prober = &monitor->prober;
	bool was_verified = health->verified;
	struct health_inputs inputs = { .data_rx_at = monitor->shared.last_rx_at,
					.packet_rx_at = monitor->shared.packet_rx_at,
					.is_loaded = is_loaded(monitor),
					.others_up = peers->up,
					.others_steady = peers->steady };

	prober_get_inputs(prober, &inputs, now);
	health_tick(health, &inputs, now);
	resume_if_probed(monitor, now);
	handle_report(monitor, now);
	check_packet_loss(monitor, peers, now);
	prober->continuous = health_is_counting_probes(health);
	if (was_verified && !health->verified)
		disconnect(monitor, now);
	else if (health_is_steady(health, now))
		prober_reset_backoff(prober);

	monitor->shared.prompt = health->state == LINK_UP && prober->step == PROBER_PROBING &&
				 is_prompt(monitor, inputs.probe_time);
	monitor->shared.probed_at = prober->answered_at;
	if (is_prompt(monitor, prober->answered_at - prober->last_sent_at))
		monitor->prompt_probe_at = prober->last_sent_at;
}

static bool
has_calls_in_flight(const struct link_monitor *monitor)
{
	const struct link_user *user;

	LIST_FOREACH(user, &monitor->users, entry)
		if (user->link->in_flight > 0)
			return true;
	return false;
}

/*
 * Returns how long to wait between probes. When calls in flight stop getting replies, probe at
 * once, and then less often as the silence goes on. Also probe at once when another link has become
 * unresponsive, because its mutations move here only after this link has answered a newer probe.
 */
static int64_t
probe_interval(const struct link_monitor *monitor, const struct link_peers *peers, int64_t now)
{
	int64_t idle_interval = MIN(monitor->health.timeout / 4, MAX_PROBE_INTERVAL);
	int64_t silence = now - MAX(monitor->idle_at, monitor->shared.last_rx_at);

	if (monitor->prober.last_sent_at < MAX(peers->unresponsive_at, monitor->paused_since))
		return 0;
	return silence < MIN_PROBE_INTERVAL
		       ? idle_interval
		       : MIN(MAX(silence / 4, MIN_PROBE_INTERVAL), idle_interval);
}

static void
tick_link(struct link_monitor *monitor, int64_t now)
{
	struct link_peers peers = get_peers(monitor, now);

	if (!has_calls_in_flight(monitor))
		monitor->idle_at = now;
	if (monitor->prober.auth_error)
		mark_roots_suspect(monitor);
	monitor->prober.auth_error = false;
	update_health(monitor, &peers, now);
	publish(monitor, now);
	prober_tick(&monitor->prober, now);
	prober_probe(&monitor->prober, probe_interval(monitor, &peers, now), now);
}

int64_t
link_monitors_tick(struct link_monitors *monitors, int64_t now)
{
	for (unsigned i = 0; i < monitors->count; i++) {
		struct link_monitor *monitor = monitors->items[i];

		if (LIST_EMPTY(&monitor->users))
			continue;
		tick_link(monitor, now);
		monitors->busy_at = MAX(monitors->busy_at,
					monitor->idle_at < now ? now : monitor->shared.last_rx_at);
	}
	return now - monitors->busy_at < 2 * SECOND ? BUSY_TICK : IDLE_TICK;
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct link_monitors *monitors = argument;
	struct timeval delay = clock_timeval(link_monitors_tick(monitors, clock_now()));

	(void)fd, (void)what;
	evtimer_add(monitors->timer, &delay);
}

struct link_monitors *
link_monitors_new(struct event_base *base)
{
	struct link_monitors *monitors = NEW(struct link_monitors);

	monitors->base = base;
	monitors->timer = must(evtimer_new(base, on_tick, monitors));
	return monitors;
}

void
link_monitors_free(struct link_monitors *monitors)
{
	for (unsigned i = 0; i < monitors->count; i++) {
		assert(LIST_EMPTY(&monitors->items[i]->users));
		shared_link_clear(&monitors->items[i]->shared);
		free(monitors->items[i]);
	}
	event_free(monitors->timer);
	free(monitors->items);
	free(monitors);
}

/* Contexts that were made from the same files count as equal. */
static bool
settings_equal(const struct link_settings *a, const struct link_settings *b)
{
	return address_equal(&a->endpoints.server, &b->endpoints.server) &&
	       address_equal(&a->endpoints.local, &b->endpoints.local) && a->port == b->port &&
	       a->connections == b->connections && a->timeout == b->timeout &&
	       (a->tls.context == NULL ? b->tls.context == NULL
				       : b->tls.context != NULL && a->tls_files == b->tls_files &&
						 a->tls.alpn_optional == b->tls.alpn_optional &&
						 strcmp(a->tls.name, b->tls.name) == 0);
}

/* Returns the first monitor with users that has these settings, or NULL. */
static struct link_monitor *
find_monitor(const struct link_monitors *monitors, const struct link_settings *settings)
{
	for (unsigned i = 0; i < monitors->count; i++)
		if (!LIST_EMPTY(&monitors->items[i]->users) &&
		    settings_equal(&monitors->items[i]->settings, settings))
			return monitors->items[i];
	return NULL;
}

static struct link_monitor *
allocate_monitor(struct link_monitors *monitors, int64_t now)
{
	struct link_monitor *monitor;

	for (unsigned i = 0; i < monitors->count; i++) {
		monitor = monitors->items[i];
		if (LIST_EMPTY(&monitor->users) && now - monitor->unused_since >= REUSE_DELAY)
			return monitor;
	}
	monitor = NEW(struct link_monitor);
	shared_link_init(&monitor->shared, monitors->count);
	monitors->items = must(
		reallocarray(monitors->items, monitors->count + 1, sizeof(struct link_monitor *)));
	monitors->items[monitors->count++] = monitor;
	return monitor;
}

/* Applies the settings that can change while the link is in use. */
static void
set_settings(struct link_monitor *monitor, const struct link_settings *settings)
{
	if (settings->tls.context != monitor->settings.tls.context)
		shared_link_set_tls(&monitor->shared, &settings->tls);
	monitor->settings = *settings;
	monitor->prober.tls = settings->tls;
	monitor->prober.timeout = monitor->health.timeout = settings->timeout;
	monitor->shared.timeout = settings->timeout;
}

static struct link_monitor *
start_monitor(struct link_monitors *monitors, const struct link_settings *settings)
{
	int64_t now = clock_now();
	struct link_monitor *monitor = allocate_monitor(monitors, now);

	prober_init(&monitor->prober, monitors->base, &settings->endpoints,
		    (uint16_t)settings->port);
	monitor->prober.on_result = on_probe_result;
	health_init(&monitor->health, settings->timeout, now);
	monitor->has_result = false;
	errmsg_set(&monitor->closed.reason, "connecting");
	monitor->loss = (struct packet_loss){ 0 };
	monitor->limit = (struct conn_limit){ 0 };
	monitor->shared.segments = monitor->shared.losses = 0;
	monitor->shared.connections = settings->connections;
	shared_link_set_endpoints(&monitor->shared, &settings->endpoints);
	monitor->settings.tls.context = NULL;
	shared_link_set_tls(&monitor->shared, &monitor->settings.tls);
	set_settings(monitor, settings);
	publish(monitor, now);
	monitors->busy_at = now;
	event_active(monitors->timer, EV_TIMEOUT, 0);
	return monitor;
}

void
link_monitors_join(struct link_monitors *monitors, struct link_user *user)
{
	user->monitor = find_monitor(monitors, &user->settings);
	if (user->monitor == NULL)
		user->monitor = start_monitor(monitors, &user->settings);
	LIST_INSERT_HEAD(&user->monitor->users, user, entry);
	user->link->shared = &user->monitor->shared;
	user->reconnected = true;
}

void
link_monitors_leave(struct link_user *user)
{
	struct link_monitor *monitor = user->monitor;

	LIST_REMOVE(user, entry);
	if (LIST_EMPTY(&monitor->users) || user->link->in_flight > 0)
		link_monitor_reset_conns(monitor);
	if (LIST_EMPTY(&monitor->users)) {
		monitor->unused_since = clock_now();
		prober_disconnect(&monitor->prober, monitor->unused_since);
	}
}

/*
 * With new certificates the NAS is verified again, and a refusal resets all of the link's
 * connections (RFC 9289 section 5.2.1). Turning `tls` on or off always resets them.
 */
static void
change_settings(struct link_monitor *monitor, const struct link_settings *settings, int64_t now)
{
	const SSL_CTX *old_context = monitor->settings.tls.context;

	set_settings(monitor, settings);
	if (settings->tls.context == old_context)
		return;
	if (settings->tls.context == NULL || old_context == NULL) {
		health_failed(&monitor->health, "reconnecting, as the tls setting has changed",
			      now);
		disconnect(monitor, now);
		publish(monitor, now);
	}
	prober_restart_tls(&monitor->prober);
	mark_roots_suspect(monitor);
}

/* Returns a user that has kept the monitor's settings, or else any. */
static const struct link_user *
choose_staying_user(const struct link_monitor *monitor)
{
	const struct link_user *user;

	LIST_FOREACH(user, &monitor->users, entry)
		if (settings_equal(&user->settings, &monitor->settings))
			return user;
	return LIST_FIRST(&monitor->users);
}

void
link_monitors_regroup(struct link_monitors *monitors)
{
	int64_t now = clock_now();

	for (unsigned i = 0; i < monitors->count; i++)
		if (!LIST_EMPTY(&monitors->items[i]->users))
			change_settings(monitors->items[i],
					&choose_staying_user(monitors->items[i])->settings, now);
	for (unsigned i = 0; i < monitors->count; i++) {
		struct link_user *user, *next;

		for (user = LIST_FIRST(&monitors->items[i]->users); user != NULL; user = next) {
			next = LIST_NEXT(user, entry);
			if (find_monitor(monitors, &user->settings) == user->monitor)
				continue;
			link_monitors_leave(user);
			link_monitors_join(monitors, user);
			user->update(user, now);
		}
	}
}
