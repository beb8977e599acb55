#include "proxy/locks/locks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/locks/lock_fsm.h"
#include "proxy/locks/lock_log.h"
#include "proxy/locks/lock_mounts.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/nlm_host.h"
#include "proxy/locks/nlm_register.h"
#include "proxy/locks/nlm_server.h"
#include "proxy/locks/nolock_files.h"

/* Status warns of a lost lock for this long. */
#define LOST_LOCK_WARNING_TTL (24 * 60 * MINUTE)

#define CANNOT_RELAY                                                                               \
	"other NFS mounts of this host may take 30 s to get a lock that they wait for; give "      \
	"nfsplusd CAP_NET_ADMIN"

#define CANNOT_SERVE "locks cannot be served: %s"

struct locks {
	struct lock_table table;
	struct lockd lockd;
	struct nlm_server server;
	struct nlm_register registration;
	struct lock_mounts mounts;
	const char *logged_error; /* the last error_to_report(), or NULL */
	bool has_nolock_files;
	bool relay_checked, cannot_relay;
};

static void
on_mounts_changed(struct lock_mounts *mounts)
{
	struct locks *locks = CONTAINER_OF(mounts, struct locks, mounts);
	const struct config *config = locks->table.active->config;

	/* The first lock may follow the mount at once, so do not wait for the next tick. */
	if (config->locks == LOCKS_LOCAL && !locks->registration.needed)
		lock_mounts_tick(mounts, config);
	nlm_register_check_now(&locks->registration, mounts->sends_locks);
}

struct locks *
locks_new(struct event_base *base, const struct active_config *active,
	  struct monitor *const *monitors, struct workqueue *rpcbind)
{
	struct locks *locks = NEW(struct locks);

	locks->table = (struct lock_table){ .base = base,
					    .active = active,
					    .monitors = monitors,
					    .lockd = &locks->lockd,
					    .run_owner = lock_fsm_run,
					    .last_svid = (uint32_t)random_u64() };
	TAILQ_INIT(&locks->table.idle_files);
	TAILQ_INIT(&locks->table.owners);
	locks->lockd.base = base;
	locks->server.table = &locks->table;
	locks->registration = (struct nlm_register){ .workqueue = rpcbind,
						     .lockd = &locks->lockd,
						     .server = &locks->server };
	locks->mounts.changed = on_mounts_changed;
	lock_mounts_start(&locks->mounts, base);
	return locks;
}

bool
locks_start(struct locks *locks)
{
	const struct config *config = locks->table.active->config;

	if (!lock_log_open(&locks->table, config->state_dir))
		return false;
	locks->has_nolock_files = config->locks == LOCKS_LOCAL;
	if (locks->has_nolock_files)
		nolock_files_write(config->control, config->port);
	else
		nolock_files_remove(config->control);
	lock_mounts_tick(&locks->mounts, config);
	locks->registration.needed = locks->mounts.sends_locks;
	nlm_register_start(&locks->registration, config);
	return true;
}

static bool
has_writable_export(const struct config *config)
{
	for (size_t i = 0; i < config->export_count; i++)
		if (!config->exports[i].retired && !config->exports[i].read_only)
			return true;
	return false;
}

/* Returns the registration error, unless all exports are read-only and no mount uses locks. */
static const char *
error_to_report(const struct locks *locks)
{
	return locks->mounts.sends_locks || has_writable_export(locks->table.active->config)
		       ? locks->registration.error
		       : NULL;
}

static void
log_changes(struct locks *locks)
{
	const char *errmsg = error_to_report(locks);

	if (errmsg != locks->logged_error && errmsg != NULL)
		log_warning(CANNOT_SERVE, errmsg);
	else if (errmsg != locks->logged_error && locks->registration.error == NULL)
		log_info("the kernel can reach our lock manager");
	locks->logged_error = errmsg;
	if (locks->registration.serving && !locks->relay_checked) {
		locks->relay_checked = true;
		locks->cannot_relay = !lockd_can_relay();
		if (locks->cannot_relay)
			log_warning(CANNOT_RELAY);
	}
}

void
locks_attach(struct locks *locks, struct meta *meta)
{
	locks->table.meta = meta;
}

void
locks_tick(struct locks *locks, int64_t now)
{
	struct lock_table *table = &locks->table;
	const struct config *config = table->active->config;

	lock_mounts_tick(&locks->mounts, config);
	nlm_register_tick(&locks->registration, now);
	log_changes(locks);
	lockd_tick(&locks->lockd, now);
	nlm_host_tick_all(table, locks->registration.serving && config->locks == LOCKS_NAS, now);
	lock_table_tick(table, now);
	lock_log_tick(table->log, now);
}

void
locks_stop(struct locks *locks)
{
	if (locks->has_nolock_files)
		nolock_files_remove(locks->table.active->config->control);
	if (locks->server.listening)
		nlm_server_stop(&locks->server);
	nlm_register_stop(&locks->registration);
	lockd_close(&locks->lockd);
	nlm_host_close_all(&locks->table);
}

bool
locks_free(struct locks *locks)
{
	if (locks->table.log != NULL && !lock_log_close(locks->table.log))
		return false;
	lock_table_clear(&locks->table);
	nlm_host_free_all(&locks->table);
	lock_mounts_stop(&locks->mounts);
	free(locks);
	return true;
}

unsigned
locks_held_on(const struct locks *locks, const struct monitored_link *mlink)
{
	const struct nlm_host *host;
	unsigned count = 0;

	LIST_FOREACH(host, &locks->table.hosts, entry)
		if (nlm_host_uses_link(host, mlink))
			count += host->active_owners;
	return count;
}

struct lock_counts {
	size_t held, waiting, owed;
};

static struct lock_counts
count_locks(const struct lock_table *table)
{
	struct lock_counts counts = { 0 };
	const struct lock_owner *owner;

	TAILQ_FOREACH(owner, &table->owners, entry) {
		if (lock_owner_is_local(owner))
			continue;
		counts.held += owner->held.count;
		counts.waiting += !TAILQ_EMPTY(&owner->blocked);
		counts.owed += owner->to_unlock.count > 0 && !nlm_host_is_up(owner->host);
	}
	return counts;
}

json_t *
locks_report(const struct locks *locks)
{
	const struct lock_table *table = &locks->table;
	struct lock_counts counts = count_locks(table);

	/* clang-format off */
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}",
			      "held", (json_int_t)counts.held,
			      "waiting", (json_int_t)counts.waiting,
			      "owed", (json_int_t)counts.owed,
			      "taken", (json_int_t)table->taken,
			      "reclaimed", (json_int_t)table->reclaimed,
			      "lost", (json_int_t)table->lost));
	/* clang-format on */
}

const char *
locks_errmsg(const struct locks *locks)
{
	return locks->registration.error;
}

static void
add_host_warning(const struct nlm_host *host, json_t *warnings)
{
	const char *name = lock_table_export_name(host->table, host->export_id);
	char server[ADDRESS_TEXT_SIZE];

	address_format(&host->endpoints.server, server);
	if (host->warned)
		json_array_append_new(
			warnings,
			json_sprintf("%s: locks %s, as there is no lock manager at %s (%s); "
				     "turn NLM on there, and let it through firewalls",
				     ESCAPED(name), host->refusing ? "fail" : "wait", server,
				     host->link->conn.error.text));
	else if (host->link_down && !TAILQ_EMPTY(&host->owners))
		json_array_append_new(
			warnings,
			json_sprintf("%s: locks that were taken over the link to %s can be changed "
				     "or released only over it; fix that link",
				     ESCAPED(name), server));
}

void
locks_add_warnings(const struct locks *locks, json_t *warnings, int64_t now)
{
	const struct lock_table *table = &locks->table;
	const struct nlm_host *host;
	int error = lock_log_error(table->log);
	const char *errmsg = error_to_report(locks);
	size_t held;

	if (table->lost > 0 && now - table->lost_at < LOST_LOCK_WARNING_TTL)
		json_array_append_new(
			warnings,
			json_sprintf("LOCKS LOST on the NAS: %" PRIu64 ", the last %" PRId64
				     " s ago; see the log, and check what they guarded",
				     table->lost, (now - table->lost_at) / SECOND));
	if (errmsg != NULL)
		json_array_append_new(warnings, json_sprintf(CANNOT_SERVE, errmsg));
	if (locks->registration.serving && locks->cannot_relay)
		json_array_append_new(warnings, json_string(CANNOT_RELAY));
	if (table->active->config->locks == LOCKS_LOCAL && !locks->registration.serving &&
	    (held = count_locks(table).held) > 0)
		json_array_append_new(
			warnings,
			json_sprintf(
				"locks that were taken under locks = nas and stay on the NAS: %zu; "
				"go back to that setting until their programs have ended, or "
				"restart this host",
				held));
	if (error != 0)
		json_array_append_new(warnings,
				      json_sprintf("locks will not outlast a restart (%s); make "
						   "state_dir writable",
						   ERROR_TEXT(error)));
	LIST_FOREACH(host, &table->hosts, entry)
		add_host_warning(host, warnings);
	json_array_extend(warnings, locks->mounts.warnings);
}
