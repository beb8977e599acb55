#include "proxy/locks/nlm_host.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/*
 * A lock manager may fail for this long on a working link before that is reported. The first
 * attempt to connect always gets its full timeout.
 */
#define FAILURE_REPORT_DELAY (4 * SECOND)

/*
 * One lock is verified this often, as that is how we learn that the NAS has restarted or lost its
 * locks. While no program takes or releases locks, each audit needs a new connection. The interval
 * is then longer, but well within a grace period, which is at least 10 s on Linux.
 */
#define AUDIT_INTERVAL (2 * SECOND)
#define IDLE_AUDIT_INTERVAL (5 * SECOND)

static const struct monitor *
monitor_of(const struct lock_table *table, const struct export *export)
{
	return table->monitors[export - table->active->exports];
}

_Static_assert(CONFIG_MAX_EXPORTS <= 64, "nlm_answered has a bit for each export");

static uint64_t
export_bit(const struct nlm_host *host)
{
	const struct export *export = lock_table_export(host->table, host->export_id);

	return export != NULL ? UINT64_C(1) << (export - host->table->active->exports) : 0;
}

bool
nlm_host_has_answered(const struct nlm_host *host)
{
	return (host->table->nlm_answered & export_bit(host)) != 0;
}

void
nlm_host_check_locks(struct nlm_host *host)
{
	struct lock_owner *owner;

	TAILQ_FOREACH(owner, &host->owners, host_entry) {
		for (size_t i = 0; i < owner->held.count; i++)
			range_set_add(&owner->unchecked, owner->held.ranges[i]);
		if (owner->next_check == LOCK_CHECK_CONFIRM)
			owner->next_check = LOCK_CHECK_TEST;
		owner->auditing = false;
		lock_owner_schedule(owner);
	}
}

bool
nlm_host_is_up(const struct nlm_host *host)
{
	return !host->link_down && host->link->conn.state != NLM_CONN_DOWN;
}

bool
nlm_host_connect(struct nlm_host *host, bool for_audit, int64_t now)
{
	struct nlm_conn *conn = &host->link->conn;

	if (!for_audit)
		conn->used_at = now;
	nlm_conn_open(conn, now);
	return conn->state == NLM_CONN_OPEN;
}

/* All locks are checked, because the NAS may have restarted while it could not be reached. */
static void
handle_host_up(struct nlm_host *host)
{
	char server[ADDRESS_TEXT_SIZE];

	if (host->warned)
		log_info("%s: the lock manager at %s answers",
			 ESCAPED(lock_table_export_name(host->table, host->export_id)),
			 address_format(&host->endpoints.server, server));
	host->table->nlm_answered |= export_bit(host);
	host->failing_since = 0;
	host->refusing = host->warned = host->test_ignores_shared = false;
	nlm_host_check_locks(host);
}

static void
wake_owners_with_work(struct nlm_host *host)
{
	struct lock_owner *owner;

	TAILQ_FOREACH(owner, &host->owners, host_entry)
		if (owner->unchecked.count + owner->to_unlock.count > 0 ||
		    !TAILQ_EMPTY(&owner->queue) || !TAILQ_EMPTY(&owner->blocked))
			lock_owner_schedule(owner);
}

/*
 * After NLM_CONN_HUNG_UP, only the next audit connects again. If the clients of a lock manager with
 * too many connections came back at once, they would evict each other. The NAS may also have
 * restarted, so `in_grace` is cleared, and that audit treats any grace period as a new one.
 */
static void
on_conn_event(struct nlm_conn *conn, enum nlm_conn_event event)
{
	struct nlm_link *link = CONTAINER_OF(conn, struct nlm_link, conn);
	struct nlm_host *host;

	LIST_FOREACH(host, &link->hosts, link_entry) {
		switch (event) {
		case NLM_CONN_CAME_UP:
			handle_host_up(host);
			break;
		case NLM_CONN_INTERRUPTED:
			nlm_host_check_locks(host);
			break;
		case NLM_CONN_HUNG_UP:
			host->in_grace = false;
			break;
		case NLM_CONN_REOPENED:
			wake_owners_with_work(host);
			break;
		}
	}
}

static bool
is_same_link(const struct endpoints *a, const struct endpoints *b)
{
	return address_equal(&a->server, &b->server) && address_equal(&a->local, &b->local);
}

static struct nlm_link *
get_link(struct lock_table *table, const struct endpoints *endpoints, uint16_t fixed_port)
{
	struct nlm_link *link;

	LIST_FOREACH(link, &table->links, entry)
		if (link->conn.fixed_port == fixed_port &&
		    is_same_link(&link->conn.endpoints, endpoints))
			return link;
	link = NEW(struct nlm_link);
	link->conn.base = table->base;
	link->conn.endpoints = *endpoints;
	link->conn.fixed_port = fixed_port;
	link->conn.on_event = on_conn_event;
	LIST_INSERT_HEAD(&table->links, link, entry);
	return link;
}

/* Puts the host on the nlm_link for its export's `lock_port`, which a reload may change. */
static void
attach_host(struct nlm_host *host, const struct export *export)
{
	uint16_t port = export != NULL && export->config->lock_port != CONFIG_AUTO
				? (uint16_t) export->config->lock_port
				: 0;

	if (host->link != NULL) {
		if (export == NULL || host->link->conn.fixed_port == port)
			return;
		LIST_REMOVE(host, link_entry);
	}
	host->link = get_link(host->table, &host->endpoints, port);
	LIST_INSERT_HEAD(&host->link->hosts, host, link_entry);
	if (nlm_host_is_up(host))
		handle_host_up(host);
}

struct nlm_host *
nlm_host_get(struct lock_table *table, uint32_t export_id, const struct endpoints *endpoints)
{
	struct nlm_host *host;

	LIST_FOREACH(host, &table->hosts, entry)
		if (host->export_id == export_id && is_same_link(&host->endpoints, endpoints))
			return host;
	host = NEW(struct nlm_host);
	host->table = table;
	host->export_id = export_id;
	host->endpoints = *endpoints;
	TAILQ_INIT(&host->owners);
	LIST_INSERT_HEAD(&table->hosts, host, entry);
	attach_host(host, lock_table_export(table, export_id));
	return host;
}

bool
nlm_host_uses_link(const struct nlm_host *host, const struct monitored_link *mlink)
{
	const struct endpoints *ours = &host->endpoints, *theirs = &mlink->entry->endpoints;

	return mlink->entry->server != NULL && mlink->monitor->export->id == host->export_id &&
	       address_equal(&theirs->server, &ours->server) &&
	       (theirs->local.any.sa_family == AF_UNSPEC ||
		address_equal(&theirs->local, &ours->local));
}

/* Returns NULL if the link or `export` has left the conf file. */
static const struct monitored_link *
find_link(const struct nlm_host *host, const struct export *export)
{
	const struct monitor *monitor = export != NULL ? monitor_of(host->table, export) : NULL;

	for (unsigned i = 0; monitor != NULL && i < monitor->table.count; i++)
		if (nlm_host_uses_link(host, monitor->mlinks[i]))
			return monitor->mlinks[i];
	return NULL;
}

static struct nlm_host *
find_active_host(const struct lock_table *table, uint32_t export_id)
{
	struct nlm_host *host;

	LIST_FOREACH(host, &table->hosts, entry)
		if (host->export_id == export_id && host->active_owners > 0)
			break;
	return host;
}

/*
 * Returns the first link to `node` that is up, in the order of the conf file, so that all hosts
 * tend to lock on the same node. A link that is not enabled, or is held down, is the last resort.
 */
static const struct monitored_link *
first_link_up(const struct monitor *monitor, uint32_t node)
{
	const struct monitored_link *fallback = NULL, *held_down = NULL;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct monitored_link *mlink = monitor->mlinks[i];

		if (mlink->entry->server == NULL ||
		    (node != NODE_ANY && mlink->entry->node != node))
			continue;
		if (node != NODE_ANY && held_down == NULL && health_is_held_down(&mlink->health))
			held_down = mlink;
		if (mlink->health.state != LINK_UP)
			continue;
		if (mlink->admin_state == LINK_ADMIN_ENABLED)
			return mlink;
		if (fallback == NULL && (node != NODE_ANY || mlink->max_use > LINK_USE_COMMIT_ONLY))
			fallback = mlink;
	}
	return fallback != NULL ? fallback : held_down;
}

struct nlm_host *
nlm_host_select(struct lock_table *table, uint32_t export_id)
{
	const struct export *export = lock_table_export(table, export_id);
	struct nlm_host *active = find_active_host(table, export_id);
	const struct monitored_link *mlink = active != NULL ? find_link(active, export) : NULL;

	if (export == NULL || (active != NULL && mlink == NULL))
		return active;
	mlink = first_link_up(monitor_of(table, export),
			      mlink != NULL ? mlink->entry->node : NODE_ANY);
	if (mlink == NULL)
		return NULL;
	return nlm_host_get(table, export_id,
			    &(struct endpoints){ .local = mlink->user.monitor->prober.local,
						 .server = mlink->entry->endpoints.server });
}

static bool
can_be_audited(const struct lock_owner *owner)
{
	return owner->held.count > 0 && owner->unchecked.count == 0 &&
	       owner->activity == OWNER_IDLE;
}

/* Verifies the first range of one owner. The owners that hold a lock take turns. */
static void
audit_next_owner(struct nlm_host *host, int64_t now)
{
	struct lock_owner *owner;

	if (host->audited_at >= host->link->audit_started_at)
		return;
	TAILQ_FOREACH(owner, &host->owners, host_entry)
		if (can_be_audited(owner))
			break;
	if (owner == NULL)
		return;
	TAILQ_REMOVE(&host->owners, owner, host_entry);
	TAILQ_INSERT_TAIL(&host->owners, owner, host_entry);
	host->audited_at = now;
	range_set_add(&owner->unchecked, owner->held.ranges[0]);
	owner->auditing = true;
	lock_owner_schedule(owner);
}

/* Logs a lock manager that keeps failing, and decides whether its locks fail or wait. */
static void
report_failure(struct nlm_host *host, int64_t now)
{
	char server[ADDRESS_TEXT_SIZE];

	if (host->failing_since == 0)
		host->failing_since = now;
	if (host->warned || now - host->failing_since < FAILURE_REPORT_DELAY ||
	    !nlm_conn_has_failed(&host->link->conn))
		return;
	host->warned = true;
	host->refusing = !nlm_host_has_answered(host);
	log_warning("%s: no lock manager at %s (%s); locks there %s",
		    ESCAPED(lock_table_export_name(host->table, host->export_id)),
		    address_format(&host->endpoints.server, server), host->link->conn.error.text,
		    host->refusing ? "fail with ENOLCK" : "wait");
	nlm_host_check_locks(host);
}

static void
update_link_down(struct nlm_host *host, const struct monitored_link *mlink)
{
	bool was_down = host->link_down;

	host->link_down = mlink != NULL && mlink->health.state != LINK_UP &&
			  mlink->health.state != LINK_SUSPECT &&
			  !health_is_held_down(&mlink->health);
	if (host->link_down != was_down)
		nlm_host_check_locks(host);
	/* A new connection for probes may mean that the NAS has restarted, so audit at once. */
	if (mlink != NULL)
		host->link->audit_started_at =
			MAX(host->link->audit_started_at, mlink->user.monitor->prober.connected_at);
	if (host->link_down) {
		host->failing_since = 0;
		host->refusing = host->warned = false;
	}
}

/* The connection stays open in a grace period, as a second restart would otherwise go unseen. */
static void
tick_host(struct nlm_host *host, int64_t now)
{
	if (host->link_down)
		return;
	if (!nlm_host_is_up(host)) {
		report_failure(host, now);
		return;
	}
	if (host->in_grace && host->active_owners > 0)
		host->link->conn.used_at = now;
	audit_next_owner(host, now);
}

static void
tick_link(struct nlm_link *link, int64_t now)
{
	int64_t interval =
		nlm_conn_is_idle(&link->conn, now) ? IDLE_AUDIT_INTERVAL : AUDIT_INTERVAL;
	struct nlm_host *host;
	bool down = true;

	LIST_FOREACH(host, &link->hosts, link_entry)
		down &= host->link_down;
	if (down) {
		nlm_conn_fail(&link->conn, "the link is down");
		return;
	}
	nlm_conn_tick(&link->conn, now);
	if (now - link->audit_started_at >= interval)
		link->audit_started_at = now;
	LIST_FOREACH(host, &link->hosts, link_entry)
		tick_host(host, now);
}

static void
free_host(struct nlm_host *host)
{
	LIST_REMOVE(host, link_entry);
	LIST_REMOVE(host, entry);
	free(host);
}

static void
free_unused_links(struct lock_table *table)
{
	for (struct nlm_link *link = LIST_FIRST(&table->links), *next; link != NULL; link = next) {
		next = LIST_NEXT(link, entry);
		if (!LIST_EMPTY(&link->hosts))
			continue;
		nlm_conn_fail(&link->conn, "");
		LIST_REMOVE(link, entry);
		free(link);
	}
}

void
nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now)
{
	const struct config *config = table->active->config;
	struct nlm_host *host, *next;
	struct nlm_link *link;

	LIST_FOREACH(host, &table->hosts, entry)
		host->preferred = false;
	for (size_t i = 0; eager && i < config->export_count; i++)
		if (!config->exports[i].retired &&
		    (host = nlm_host_select(table, table->active->exports[i].id)) != NULL)
			host->preferred = true;
	for (host = LIST_FIRST(&table->hosts); host != NULL; host = next) {
		const struct export *export = lock_table_export(table, host->export_id);

		next = LIST_NEXT(host, entry);
		if (host->preferred || !TAILQ_EMPTY(&host->owners)) {
			attach_host(host, export);
			update_link_down(host, find_link(host, export));
		} else {
			free_host(host);
		}
	}
	free_unused_links(table);
	LIST_FOREACH(link, &table->links, entry)
		tick_link(link, now);
}

void
nlm_host_close_all(struct lock_table *table)
{
	struct nlm_link *link;

	LIST_FOREACH(link, &table->links, entry)
		nlm_conn_fail(&link->conn, "");
}

void
nlm_host_free_all(struct lock_table *table)
{
	for (struct nlm_host *host = LIST_FIRST(&table->hosts), *next; host != NULL; host = next) {
		next = LIST_NEXT(host, entry);
		free_host(host);
	}
	free_unused_links(table);
}
