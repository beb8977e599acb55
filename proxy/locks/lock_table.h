/*
 * The locks that this host holds or waits for. Private to proxy/locks. Main thread only.
 *
 *   lock_table     the root of everything below
 *   locked_file    a file that has locks or lock requests
 *   lock_owner     one kernel owner's locks on one file; the NAS sees it as an owner of its own
 *   lock_request   a TEST, LOCK, CANCEL or UNLOCK from the kernel, queued at its lock_owner
 *   nlm_host       one export's lock manager, as reached over one link
 *   nlm_link       what the nlm_hosts of all exports on that link share
 *
 * Lock managers tie an owner to the pair of addresses that it used, so an owner stays on one
 * nlm_host for as long as it holds a lock. locks.md explains the behaviour.
 */
#ifndef PROXY_LOCKS_LOCK_TABLE_H
#define PROXY_LOCKS_LOCK_TABLE_H

#include "metacache/hashtable.h"
#include "proxy/export/monitor.h"
#include "proxy/locks/nlm_conn.h"
#include "proxy/locks/range_set.h"

#define LOCK_MAX_OWNERS 32768
#define LOCK_MAX_REQUESTS 8192
#define LOCK_MAX_RANGES 1024

/* The kernel numbers the lock owners of mounts of 127.0.0.1 and of ::1 separately. */
struct kernel_owner {
	uint32_t svid;
	uint32_t digest; /* XXH32 of the owner handle, `oh` */
	bool ipv6;
};

struct lock_request {
	TAILQ_ENTRY(lock_request) entry;
	struct lock_owner *owner;

	unsigned proc; /* PROC_NLM_TEST to PROC_NLM_UNLOCK */
	struct lock_range range;
	bool blocking;     /* the program is willing to wait */
	int32_t nsm_state; /* the kernel's NSM state number, which changes at each boot */
	struct credential caller;
	struct nlm_reply *reply; /* NULL once NLM4_BLOCKED has been sent */
	int64_t arrived_at;

	bool blocked;              /* it is in the owner's `blocked` list and not in `queue` */
	int64_t retry_at, backoff; /* while blocked: the next try, and the last interval */
	nlmstat4 error;            /* while blocked: the last try's error, or NLM4_GRANTED */
	int64_t failing_since;
	bool range_was_free; /* once granted: the owner held nothing in `range` before */
	unsigned failed_callbacks;
};

TAILQ_HEAD(lock_request_queue, lock_request);

static inline bool
lock_request_is_release(const struct lock_request *request)
{
	return request->proc == PROC_NLM_UNLOCK || request->proc == PROC_NLM_CANCEL;
}

struct locked_file {
	struct hashtable_item item;
	struct handle handle; /* as the kernel has it */
	struct handle nas_handle;
	uint32_t export_id;
	LIST_HEAD(, lock_owner) owners;
	TAILQ_ENTRY(locked_file) idle_entry; /* linked while `owners` is empty */

	/* These times let other hosts have their turn; see record_unlock_time(). */
	int64_t held_since, unlocked_at, yield_until;
};

enum lock_owner_activity {
	OWNER_IDLE,
	OWNER_SAVING,
	OWNER_CALLING_NAS,
	OWNER_CALLING_LOCKD,
};

/* The next step in verifying the first range of an owner's `unchecked`. */
enum lock_check {
	LOCK_CHECK_TEST,    /* TEST whether anybody holds it */
	LOCK_CHECK_RECLAIM, /* reclaim it, because the NAS has restarted */
	LOCK_CHECK_CONFIRM, /* somebody holds it; LOCK it to see whether that is us */
	LOCK_CHECK_RELOCK,  /* nobody holds it, so it was lost; LOCK it again */
};

struct lock_owner {
	TAILQ_ENTRY(lock_owner) entry, host_entry;
	LIST_ENTRY(lock_owner) file_entry;
	STAILQ_ENTRY(lock_owner) log_entry; /* linked while OWNER_SAVING */
	struct lock_table *table;
	struct locked_file *file;
	struct kernel_owner kernel_owner;
	bool orphan; /* it has no kernel owner, and exists only to send `to_unlock` */

	struct nlm_host *host; /* NULL until one is needed */
	uint32_t svid;         /* the svid that the NAS sees */
	int32_t nsm_state;
	struct credential caller; /* the credential for recovery calls and callbacks */
	bool active;              /* it is counted in `host->active_owners` */

	struct range_set held;      /* what the kernel has been or is being granted */
	struct range_set unchecked; /* the part of `held` that the NAS may lack */
	struct range_set to_unlock; /* what the NAS may hold outside `held` */
	enum lock_check next_check;
	int64_t check_at, unlock_at; /* the earliest retries, after a grace error */
	bool auditing;               /* `unchecked` is a routine audit, with no sign of a loss */
	bool loss_reported;          /* a lost lock has been logged, so audits ignore conflicts */

	struct lock_request_queue queue, blocked;
	struct lock_request *in_flight; /* the request that is at the NAS, or NULL */
	/* This request is granted, but the kernel has not been told. It is in neither list. */
	struct lock_request *granted;

	bool logged; /* the lock log has a line for `svid` */
	bool synced; /* that line has the present `host`, and is synced */
	bool dirty;  /* the lock log is out of date */

	enum lock_owner_activity activity;
	struct event *timer;
};

struct nlm_link {
	LIST_ENTRY(nlm_link) entry;
	LIST_HEAD(, nlm_host) hosts;
	struct nlm_conn conn;
	int64_t audit_started_at; /* its hosts are audited together, so `conn` opens only once */
};

struct nlm_host {
	LIST_ENTRY(nlm_host) entry, link_entry;
	struct lock_table *table;
	uint32_t export_id;
	TAILQ_HEAD(, lock_owner) owners;
	unsigned active_owners; /* owners that hold a lock or have a LOCK in flight */

	struct endpoints endpoints;
	struct nlm_link *link;

	bool preferred;        /* new locks would use this nlm_host */
	int64_t failing_since; /* since when NLM has failed on a working link, or 0 */
	bool refusing;         /* NLM has never answered, so locks fail and do not wait */
	bool link_down;
	bool in_grace;            /* the last check found the NAS in its grace period */
	bool test_ignores_shared; /* TEST has overlooked a shared lock since the last failure */
	bool warned;              /* the failure has been logged */
	int64_t audited_at;
};

struct lock_table {
	struct event_base *base;
	const struct active_config *active;
	struct meta *meta; /* NULL until locks_attach() */
	struct monitor *const *monitors;
	struct lock_log *log;
	struct lockd *lockd;
	void (*run_owner)(evutil_socket_t fd, short what, void *owner); /* lock_fsm_run() */

	struct hashtable files; /* of locked_file, by `handle` */
	TAILQ_HEAD(, locked_file) idle_files;
	TAILQ_HEAD(, lock_owner) owners;
	LIST_HEAD(, nlm_host) hosts;
	LIST_HEAD(, nlm_link) links;
	unsigned owner_count, request_count;
	uint32_t last_svid;
	uint32_t free_svids;   /* how many after `last_svid` are known to be unused */
	uint64_t nlm_answered; /* a bit for each export index whose NLM has answered */

	uint64_t taken, reclaimed, lost; /* counts of locks, for status */
	int64_t lost_at;
};

/* Returns the export with that id, or NULL if the conf file no longer has it. */
const struct export *lock_table_export(const struct lock_table *table, uint32_t export_id);
const char *lock_table_export_name(const struct lock_table *table, uint32_t export_id);

/* Returns the metadata cache of the file's export, or NULL. */
struct meta_export *lock_table_file_cache(const struct lock_table *table,
					  const struct locked_file *file);

/*
 * Returns true if a write that this host has abandoned may still reach the file. No lock on the
 * file is released or downgraded on the NAS meanwhile, or that write could overwrite the next
 * holder's data.
 */
bool lock_table_file_is_fenced(const struct lock_table *table, const struct locked_file *file,
			       int64_t now);

/* Makes all blocked requests for `file` retry at once. */
void lock_table_wake_waiters(struct locked_file *file);

/* Frees the files that have had no owner for a while. */
void lock_table_tick(struct lock_table *table, int64_t now);
void lock_table_clear(struct lock_table *table);

/*
 * These return the file with `key->handle`. If there is none, the first adds a copy of `key`, and
 * the second returns NULL. The next lock_table_tick() may free a file without owners.
 */
struct locked_file *lock_table_get_file(struct lock_table *table, const struct locked_file *key);
struct locked_file *lock_table_find_file(const struct lock_table *table,
					 const struct locked_file *key);

/*
 * lock_owner_find() returns NULL if there is no such owner, and lock_owner_new() if the table is
 * full. A NULL `kernel_owner` makes an orphan.
 */
struct lock_owner *lock_owner_find(const struct locked_file *file,
				   const struct kernel_owner *kernel_owner);
struct lock_owner *lock_owner_new(struct lock_table *table, struct locked_file *file,
				  const struct kernel_owner *kernel_owner);
void lock_owner_free(struct lock_owner *owner);

/* Gives a new owner the svid that it had in an earlier run. No later owner gets that one. */
void lock_owner_restore_svid(struct lock_owner *owner, uint32_t svid);

/*
 * Returns true if the owner's locks are not sent to the NAS. Under locks = local, that is so for
 * all owners but those that an earlier run left there.
 */
bool lock_owner_is_local(const struct lock_owner *owner);

const char *lock_owner_export_name(const struct lock_owner *owner);
void lock_owner_set_host(struct lock_owner *owner, struct nlm_host *host);
void lock_owner_set_active(struct lock_owner *owner, bool active);

/* Makes the owner's state machine run soon, from the event loop. */
void lock_owner_schedule(struct lock_owner *owner);

/*
 * Records that the NAS's state of `range` is unknown. The held ranges that it touches will be
 * checked, and the rest of it will be unlocked.
 */
void lock_owner_mark_uncertain(struct lock_owner *owner, struct lock_range range);

/* Removes `range` from `held` and, unless the owner is local, adds it to `to_unlock`. */
void lock_owner_unlock(struct lock_owner *owner, struct lock_range range);

/* Returns another owner on this host whose locks conflict with `range`, or NULL. */
const struct lock_owner *lock_owner_find_conflict(const struct lock_owner *owner,
						  struct lock_range range);

/* Appends a copy of `init` to the owner's queue. Takes ownership of `init->reply`. */
struct lock_request *lock_request_add(struct lock_owner *owner, const struct lock_request *init);
void lock_request_set_blocked(struct lock_request *request);

/* Removes the request from the owner's `queue` or `blocked` list. */
void lock_request_detach(struct lock_request *request);

/* The request must be detached, and its `reply` must be NULL. */
void lock_request_free(struct lock_request *request);

#endif
