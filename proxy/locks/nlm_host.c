#include "proxy/locks/nlm_host.h"

#include <stdlib.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/*
 * A lock manager may fail for this long on a working link before that is reported. The first
 * attempt to connect always gets its full timeout.
 */
#define FAILURE_REPORT_DELAY (4 * SECOND)

/*
 * One lock is verified at this interval, because a NAS can lose its locks and keep its connections.
 */
#define AUDIT_INTERVAL (2 * SECOND)

static size_t
index_of_export(const struct lock_table *table, const struct export *export)
{
	return (size_t)(export - table->service->exports);
}

static uint64_t
export_bit(const struct nlm_host *host)
{
	const struct export *export = lock_table_export(host->table, host->export_id);

	return export != NULL ? UINT64_C(1) << index_of_export(host->table, export) : 0;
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

/* All locks are checked, because a broken connection may mean that the NAS has restarted. */
static void
on_conn_changed(struct nlm_conn *conn)
{
	struct nlm_host *host = CONTAINER_OF(conn, struct nlm_host, conn);
	char server[ADDRESS_TEXT_SIZE];

	if (conn->ready) {
		if (host->warned)
			log_info("the lock manager at %s answers",
				 address_format(&conn->endpoints.server, server));
		host->table->nlm_answered |= export_bit(host);
		host->failing_since = 0;
		host->refusing = host->warned = host->test_ignores_shared = false;
	}
	nlm_host_check_locks(host);
}

struct nlm_host *
nlm_host_get(struct lock_table *table, uint32_t export_id, const struct endpoints *endpoints)
{
	struct nlm_host *host;

	LIST_FOREACH(host, &table->hosts, entry)
		if (host->export_id == export_id &&
		    address_equal(&host->conn.endpoints.server, &endpoints->server) &&
		    address_equal(&host->conn.endpoints.local, &endpoints->local))
			return host;
	host = NEW(struct nlm_host);
	host->table = table;
	host->export_id = export_id;
	host->conn.base = table->base;
	host->conn.endpoints = *endpoints;
	host->conn.changed = on_conn_changed;
	TAILQ_INIT(&host->owners);
	LIST_INSERT_HEAD(&table->hosts, host, entry);
	return host;
}

bool
nlm_host_uses_link(const struct nlm_host *host, const struct monitored_link *mlink)
{
	const struct endpoints *ours = &host->conn.endpoints, *theirs = &mlink->entry->endpoints;

	return mlink->entry->server != NULL && mlink->monitor->export->id == host->export_id &&
	       address_equal(&theirs->server, &ours->server) &&
	       (theirs->local.any.sa_family == AF_UNSPEC ||
		address_equal(&theirs->local, &ours->local));
}

/* Returns NULL if the link or `export` has left the conf file. */
static const struct monitored_link *
find_link(const struct nlm_host *host, const struct export *export)
{
	const struct monitor *monitor;

	if (export == NULL)
		return NULL;
	monitor = host->table->monitors[index_of_export(host->table, export)];
	for (unsigned i = 0; i < monitor->table.count; i++)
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
	mlink = first_link_up(table->monitors[index_of_export(table, export)],
			      mlink != NULL ? mlink->entry->node : NODE_ANY);
	if (mlink == NULL)
		return NULL;
	return nlm_host_get(table, export_id,
			    &(struct endpoints){ .local = mlink->prober.local,
						 .server = mlink->entry->endpoints.server });
}

bool
nlm_host_is_selected(const struct nlm_host *host)
{
	return nlm_host_select(host->table, host->export_id) == host;
}

void
nlm_host_connect(struct nlm_host *host, int64_t now)
{
	const struct export *export = lock_table_export(host->table, host->export_id);

	nlm_conn_tick(&host->conn, export != NULL ? export->config->lock_port : CONFIG_AUTO, now);
}

/* Verifies the first range of one owner. The owners take turns. */
static void
audit_next_owner(struct nlm_host *host, int64_t now)
{
	struct lock_owner *owner = TAILQ_FIRST(&host->owners);

	if (owner == NULL || now - host->audited_at < AUDIT_INTERVAL)
		return;
	TAILQ_REMOVE(&host->owners, owner, host_entry);
	TAILQ_INSERT_TAIL(&host->owners, owner, host_entry);
	if (owner->held.count == 0 || owner->unchecked.count > 0 || owner->activity != OWNER_IDLE)
		return;
	host->audited_at = now;
	range_set_add(&owner->unchecked, owner->held.ranges[0]);
	owner->auditing = true;
	lock_owner_schedule(owner);
}

/*
 * Logs a lock manager that has been failing for FAILURE_REPORT_DELAY, and decides whether its locks
 * fail or wait.
 */
static void
report_failure(struct nlm_host *host, int64_t now)
{
	char server[ADDRESS_TEXT_SIZE];

	if (host->failing_since == 0)
		host->failing_since = now;
	if (host->warned || now - host->failing_since < FAILURE_REPORT_DELAY ||
	    host->conn.backoff == 0)
		return;
	host->warned = true;
	host->refusing = !nlm_host_has_answered(host);
	log_warning("%s: no lock manager at %s (%s); locks there %s",
		    ESCAPED(lock_table_export_name(host->table, host->export_id)),
		    address_format(&host->conn.endpoints.server, server), host->conn.error.text,
		    host->refusing ? "fail with ENOLCK" : "wait");
	nlm_host_check_locks(host);
}

static void
tick_host(struct nlm_host *host, int64_t now)
{
	const struct monitored_link *mlink =
		find_link(host, lock_table_export(host->table, host->export_id));

	host->link_down = mlink != NULL && mlink->health.state != LINK_UP &&
			  mlink->health.state != LINK_SUSPECT &&
			  !health_is_held_down(&mlink->health);
	if (host->link_down) {
		nlm_conn_close(&host->conn, "the link is down");
		host->failing_since = 0;
		host->refusing = host->warned = false;
		return;
	}
	nlm_host_connect(host, now);
	if (host->conn.ready)
		audit_next_owner(host, now);
	else
		report_failure(host, now);
}

static void
free_host(struct nlm_host *host)
{
	nlm_conn_close(&host->conn, "");
	LIST_REMOVE(host, entry);
	free(host);
}

void
nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now)
{
	const struct config *config = table->service->config;
	struct nlm_host *host, *next;

	LIST_FOREACH(host, &table->hosts, entry)
		host->preferred = false;
	for (size_t i = 0; eager && i < config->export_count; i++)
		if (!config->exports[i].retired &&
		    (host = nlm_host_select(table, table->service->exports[i].id)) != NULL)
			host->preferred = true;
	for (host = LIST_FIRST(&table->hosts); host != NULL; host = next) {
		next = LIST_NEXT(host, entry);
		if (host->preferred || !TAILQ_EMPTY(&host->owners))
			tick_host(host, now);
		else
			free_host(host);
	}
}

void
nlm_host_close_all(struct lock_table *table)
{
	struct nlm_host *host;

	LIST_FOREACH(host, &table->hosts, entry)
		nlm_conn_close(&host->conn, "");
}

void
nlm_host_free_all(struct lock_table *table)
{
	for (struct nlm_host *host = LIST_FIRST(&table->hosts), *next; host != NULL; host = next) {
		next = LIST_NEXT(host, entry);
		free_host(host);
	}
}
