/*
 * What this host holds and waits for. For proxy/locks/ only. Main thread.
 *
 * A *holding* is what one owner has of one file. Toward the NAS it is an owner of its own, at one
 * *post*: a pair of addresses, to which lock managers tie their owners. What the kernel asks of a
 * holding is a *petition*. doc/locks.md has the reasons.
 */
#ifndef PROXY_LOCKS_LOCK_TABLE_H
#define PROXY_LOCKS_LOCK_TABLE_H

#include "proxy/export/monitor.h"
#include "proxy/front/front.h"
#include "proxy/locks/nlm_conn.h"
#include "proxy/locks/range_set.h"

#define LOCK_MAX_OWNERS 32768
#define LOCK_MAX_REQUESTS 8192
#define LOCK_MAX_RANGES 1024

/* As the kernel names one. It numbers those of 127.0.0.1 and of ::1 apart. */
struct kernel_owner {
	uint32_t svid;
	uint32_t digest; /* of its handle */
	bool ipv6;
};

struct lock_request {
	TAILQ_ENTRY(lock_request) entry;
	struct lock_owner *owner;

	unsigned proc; /* PROC_NLM_TEST to PROC_NLM_UNLOCK */
	struct lock_range range;
	bool blocking;
	int32_t nsm_state; /* the kernel's count of its host's restarts */
	struct credential caller;
	struct nlm_reply *reply; /* NULL once it has been told to wait */
	int64_t arrived_at;

	bool blocked;              /* it is in the holding's `waits`, not in its queue */
	int64_t retry_at, backoff; /* of a wait: when to try again, and the last interval */
	nlmstat4 error;            /* of a wait: what its last try got, or NLM4_GRANTED for none */
	int64_t failing_since;
	bool range_was_free; /* of a grant: the owner had nothing in that range before */
	unsigned failed_callbacks;
};

TAILQ_HEAD(lock_request_queue, lock_request);

static inline bool
lock_request_is_release(const struct lock_request *request)
{
	return request->proc == PROC_NLM_UNLOCK || request->proc == PROC_NLM_CANCEL;
}

struct locked_file {
	struct handle handle; /* ours */
	struct handle nas_handle;
	uint32_t export_id; /* its id */
	LIST_HEAD(, lock_owner) owners;
	TAILQ_ENTRY(locked_file) idle_entry; /* while it has none */
	int64_t held_since, unlocked_at, yield_until;
};

enum lock_owner_activity {
	OWNER_IDLE,
	OWNER_SAVING,
	OWNER_CALLING_NAS,   /* the NAS */
	OWNER_CALLING_LOCKD, /* a waiter in the kernel */
};

/* How the first range of `unchecked` is to be made sure of next. */
enum lock_check {
	LOCK_CHECK_TEST,
	LOCK_CHECK_RECLAIM, /* the NAS has restarted */
	LOCK_CHECK_CONFIRM, /* somebody holds it */
	LOCK_CHECK_RELOCK,  /* nobody does */
};

struct lock_owner {
	TAILQ_ENTRY(lock_owner) entry, host_entry;
	LIST_ENTRY(lock_owner) file_entry;
	struct lock_table *table;
	struct locked_file *file;
	struct kernel_owner kernel_owner;
	bool orphan; /* all that is left is to release `surplus` */

	struct nlm_host *host; /* or NULL */
	uint32_t svid;         /* toward the NAS */
	int32_t nsm_state;
	struct credential caller; /* of its last LOCK */
	bool active;              /* it counts in its post's `anchors` */

	struct range_set held;      /* what the kernel has been or is being told */
	struct range_set unchecked; /* of that, what the NAS may not have */
	struct range_set to_unlock; /* what the NAS may have besides */
	enum lock_check next_check;
	int64_t check_at, unlock_at;
	bool auditing;
	bool loss_reported; /* a loss has been reported, so audits let a rival pass */

	struct lock_request_queue queue, blocked;
	struct lock_request *in_flight; /* of those, the one that the NAS has; or NULL */
	struct lock_request *granted;   /* in neither: the kernel has yet to be told; or NULL */

	bool logged; /* the logbook has it */
	bool synced; /* and at its present post, on the disk itself */
	bool dirty;

	enum lock_owner_activity activity;
	struct event *timer;
};

struct nlm_host {
	LIST_ENTRY(nlm_host) entry;
	struct lock_table *table;
	uint32_t export_id; /* its id */
	struct nlm_conn conn;
	TAILQ_HEAD(, lock_owner) owners;
	unsigned active_owners; /* holdings that have a lock, or may be getting one */

	bool preferred;        /* new locks would go here */
	int64_t failing_since; /* the link works and the lock manager does not; else 0 */
	bool refusing;         /* it has never worked, and locks fail rather than wait */
	bool link_down;        /* its link is down */
	bool in_grace;         /* by the last check; its locks have been or are being reclaimed */
	bool test_ignores_shared; /* its TEST has overlooked a shared lock, on this connection */
	bool warned;
	int64_t audited_at;
};

struct lock_table {
	struct event_base *base;
	const struct service *service;
	struct monitor *const *monitors;
	struct append_log *log;
	struct lockd *lockd;
	void (*run_owner)(evutil_socket_t fd, short what, void *owner);

	void *files; /* a tsearch() tree */
	TAILQ_HEAD(, locked_file) idle_files;
	TAILQ_HEAD(, lock_owner) owners;
	LIST_HEAD(, nlm_host) hosts;
	unsigned owner_count, request_count;
	uint32_t last_svid;
	uint64_t nlm_answered; /* the exports whose lock manager has answered, a bit for each index
				*/

	uint64_t taken, reclaimed, lost;
	int64_t lost_at;
};

/* The export with that id, or NULL if the conf file no longer has it. */
const struct export *lock_table_export(const struct lock_table *table, uint32_t export_id);
const char *lock_table_export_name(const struct lock_table *table, uint32_t export_id);

/* The file's part of the metadata cache, or NULL. */
struct meta_export *lock_table_file_cache(const struct lock_table *table,
					  const struct locked_file *file);

/*
 * Whether a write that this host has abandoned may still reach the file. No lock on it is given up
 * on the NAS meanwhile, or that write could undo what the next holder writes.
 */
bool lock_table_file_is_fenced(const struct lock_table *table, const struct locked_file *file,
			       int64_t now);

/* Forgets the files that have not been locked for a while. */
void lock_table_tick(struct lock_table *table, int64_t now);
void lock_table_clear(struct lock_table *table);

/* `make` is what it is to be if it is new. It lasts while it has holdings. */
struct locked_file *lock_table_get_file(struct lock_table *table, const struct locked_file *key);

bool lock_table_has_file(const struct lock_table *table, const struct locked_file *file);

/* These may return NULL. Without an owner, the holding is ownerless. */
struct lock_owner *lock_owner_find(const struct locked_file *file,
				   const struct kernel_owner *kernel_owner);
struct lock_owner *lock_owner_new(struct lock_table *table, struct locked_file *file,
				  const struct kernel_owner *kernel_owner);
void lock_owner_free(struct lock_owner *owner);

/* Under locks = local, the NAS hears only of the holdings that an earlier run left there. */
bool lock_owner_is_local(const struct lock_owner *owner);

void lock_owner_set_host(struct lock_owner *owner, struct nlm_host *host);
void lock_owner_set_active(struct lock_owner *owner, bool active);

/* Has the clerk look at it soon. */
void lock_owner_schedule(struct lock_owner *owner);

/* Notes that the NAS may have anything in that range. */
void lock_owner_mark_uncertain(struct lock_owner *owner, struct lock_range range);

/* Takes the range from `held`, to be released on the NAS. */
void lock_owner_unlock(struct lock_owner *owner, struct lock_range range);

/* Another holding of this host that stands in the way, or NULL. */
const struct lock_owner *lock_owner_find_conflict(const struct lock_owner *owner,
						  struct lock_range range);

/* Copies the model into the holding's queue, and takes over its asker. */
struct lock_request *lock_request_add(struct lock_owner *owner, const struct lock_request *init);
void lock_request_set_blocked(struct lock_request *request);

/* Takes it out of the queue or the waits. */
void lock_request_detach(struct lock_request *request);

/* For one that is detached, and has no asker. */
void lock_request_free(struct lock_request *request);

#endif
