#include "proxy/locks/nlm_host.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF SECOND

#define CONNECT_TIMEOUT (10 * SECOND)

/* A host's first lock can wait for the NAS's statd, which can wait for DNS. */
#define CALL_TIMEOUT (30 * SECOND)

/*
 * A lock manager may fail for this long on a working link before that is reported. The first
 * attempt to connect always gets its full timeout.
 */
#define FAILURE_REPORT_DELAY (4 * SECOND)

/* One lock is verified this often, as a NAS can lose its locks and keep its connections. */
#define AUDIT_INTERVAL (2 * SECOND)

static const struct monitor *
monitor_of(const struct lock_table *table, const struct export *export)
{
	return table->monitors[export - table->active->exports];
}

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

/* All locks are checked, because a broken connection may mean that the NAS has restarted. */
static void
on_conn_changed(struct nlm_host *host)
{
	char server[ADDRESS_TEXT_SIZE];

	if (host->ready) {
		if (host->warned)
			log_info("%s: the lock manager at %s answers",
				 ESCAPED(lock_table_export_name(host->table, host->export_id)),
				 address_format(&host->endpoints.server, server));
		host->table->nlm_answered |= export_bit(host);
		host->failing_since = 0;
		host->refusing = host->warned = host->test_ignores_shared = false;
	}
	nlm_host_check_locks(host);
}

static void
mark_failed(struct nlm_host *host, const char *reason)
{
	bool was_ready = host->ready;

	errmsg_set(&host->error, "%s", reason);
	host->conn = NULL;
	host->ready = false;
	host->retry_at = clock_now() + host->backoff;
	host->backoff = MIN(MAX(2 * host->backoff, MIN_BACKOFF), MAX_BACKOFF);
	if (was_ready)
		on_conn_changed(host);
}

/* Closes the connection, which completes its calls in flight. */
static void
close_conn(struct nlm_host *host, const char *reason)
{
	struct nas_conn *conn = host->conn;

	if (conn == NULL)
		return;
	mark_failed(host, reason);
	nas_conn_close(conn);
}

static void
on_broken(void *host, struct nas_conn *conn, const char *reason)
{
	(void)conn;
	mark_failed(host, reason);
}

static void connect_and_call(struct nlm_host *host, unsigned proc, uint16_t port);

static void
handle_getport_reply(struct nlm_host *host, uint32_t port)
{
	if (port == 0 || port > UINT16_MAX) {
		close_conn(host, "the NAS's rpcbind lists no NLM version 4 over TCP");
		return;
	}
	nas_conn_close(host->conn);
	connect_and_call(host, PROC_NLM_NULL, (uint16_t)port);
}

static void
on_setup_reply(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct nlm_host *host = CONTAINER_OF(task, struct nlm_host, task);
	struct errmsg reason;

	if (outcome != OUTCOME_REPLIED)
		return;
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		close_conn(host,
			   errmsg_set(&reason, "the NAS rejects the call %s: %s",
				      host->call.proc->name, rpc_result_text(reply->rpc.result)));
	} else if (host->call.proc->id == PROC_GETPORT) {
		handle_getport_reply(host, reply->results.port);
	} else {
		host->ready = true;
		host->backoff = 0;
		on_conn_changed(host);
	}
	reply_clear(reply);
}

/* Connects to `port`, and sends GETPORT to rpcbind or NULL to the lock manager. */
static void
connect_and_call(struct nlm_host *host, unsigned proc, uint16_t port)
{
	struct nas_conn_owner owner = { on_broken, host, &host->last_reply_at };
	struct endpoints endpoints = host->endpoints;
	struct errmsg errmsg;

	address_set_port(&endpoints.server, port);
	host->conn = nas_conn_open(host->table->base, &endpoints, owner, &errmsg);
	if (host->conn == NULL) {
		mark_failed(host, errmsg.text);
		return;
	}
	host->connect_started_at = clock_now();
	host->call.proc = &procs[proc];
	host->call.args.getport = (pmap2_mapping){ NLM_PROGRAM, NLM_V4, IPPROTO_TCP, 0 };
	credential_init_root(&host->call.caller);
	host->task = (struct rpc_task){ .call = &host->call,
					.xid = rpc_task_new_xid(),
					.done = on_setup_reply };
	nas_conn_send(host->conn, &host->task);
}

void
nlm_host_connect(struct nlm_host *host, int64_t now)
{
	const struct export *export = lock_table_export(host->table, host->export_id);

	if (host->ready) {
		int64_t since = nas_conn_waiting_since(host->conn);

		if (since != 0 && now - since >= CALL_TIMEOUT)
			close_conn(host, "no reply from the lock manager");
	} else if (host->conn != NULL) {
		if (now - host->connect_started_at >= CONNECT_TIMEOUT)
			close_conn(host, host->call.proc->id == PROC_GETPORT
						 ? "no reply from rpcbind"
						 : "no reply from the lock manager");
	} else if (now >= host->retry_at) {
		if (export == NULL || export->config->lock_port == CONFIG_AUTO)
			connect_and_call(host, PROC_GETPORT, PMAP_PORT);
		else
			connect_and_call(host, PROC_NLM_NULL, (uint16_t) export->config->lock_port);
	}
}

struct nlm_host *
nlm_host_get(struct lock_table *table, uint32_t export_id, const struct endpoints *endpoints)
{
	struct nlm_host *host;

	LIST_FOREACH(host, &table->hosts, entry)
		if (host->export_id == export_id &&
		    address_equal(&host->endpoints.server, &endpoints->server) &&
		    address_equal(&host->endpoints.local, &endpoints->local))
			return host;
	host = NEW(struct nlm_host);
	host->table = table;
	host->export_id = export_id;
	host->endpoints = *endpoints;
	TAILQ_INIT(&host->owners);
	LIST_INSERT_HEAD(&table->hosts, host, entry);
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

/* Logs a lock manager that keeps failing, and decides whether its locks fail or wait. */
static void
report_failure(struct nlm_host *host, int64_t now)
{
	char server[ADDRESS_TEXT_SIZE];

	if (host->failing_since == 0)
		host->failing_since = now;
	if (host->warned || now - host->failing_since < FAILURE_REPORT_DELAY || host->backoff == 0)
		return;
	host->warned = true;
	host->refusing = !nlm_host_has_answered(host);
	log_warning("%s: no lock manager at %s (%s); locks there %s",
		    ESCAPED(lock_table_export_name(host->table, host->export_id)),
		    address_format(&host->endpoints.server, server), host->error.text,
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
		close_conn(host, "the link is down");
		host->failing_since = 0;
		host->refusing = host->warned = false;
		return;
	}
	nlm_host_connect(host, now);
	if (host->ready)
		audit_next_owner(host, now);
	else
		report_failure(host, now);
}

static void
free_host(struct nlm_host *host)
{
	close_conn(host, "");
	LIST_REMOVE(host, entry);
	free(host);
}

void
nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now)
{
	const struct config *config = table->active->config;
	struct nlm_host *host, *next;

	LIST_FOREACH(host, &table->hosts, entry)
		host->preferred = false;
	for (size_t i = 0; eager && i < config->export_count; i++)
		if (!config->exports[i].retired &&
		    (host = nlm_host_select(table, table->active->exports[i].id)) != NULL)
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
		close_conn(host, "");
}

void
nlm_host_free_all(struct lock_table *table)
{
	for (struct nlm_host *host = LIST_FIRST(&table->hosts), *next; host != NULL; host = next) {
		next = LIST_NEXT(host, entry);
		free_host(host);
	}
}
