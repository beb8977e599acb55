/*
 * What this host holds and waits for. For proxy/locks/ only. Main thread.
 *
 * A *holding* is what one owner has of one file. Toward the NAS it is an owner of its own, at one
 * *post*: a pair of addresses, to which lock managers tie their owners. What the kernel asks of a
 * holding is a *petition*. doc/locks.md has the reasons.
 */
#ifndef PROXY_LOCKS_DESK_H
#define PROXY_LOCKS_DESK_H

#include "proxy/front/front.h"
#include "proxy/link/monitor.h"
#include "proxy/locks/line.h"
#include "proxy/locks/ranges.h"

#define DESK_MAX_HOLDINGS 32768
#define DESK_MAX_PETITIONS 8192
#define HOLDING_MAX_RANGES 1024

/* As the kernel names one. It numbers those of 127.0.0.1 and of ::1 apart. */
struct owner {
	uint32_t svid;
	uint32_t digest; /* of its handle */
	bool ipv6;
};

struct petition {
	TAILQ_ENTRY(petition) entry;
	struct holding *holding;

	unsigned proc; /* PROC_NLM_TEST to PROC_NLM_UNLOCK */
	struct range range;
	bool blocking;
	int32_t state; /* the kernel's count of its host's restarts */
	struct credential caller;
	struct asker *asker; /* NULL once it has been told to wait */
	int64_t arrived_at;

	bool waits;            /* it is in the holding's `waits`, not in its queue */
	int64_t due_at, pause; /* of a wait: when to try again, and the last interval */
	nlmstat4 error;        /* of a wait: what its last try got, or NLM4_GRANTED for none */
	int64_t failing_since;
	bool fresh; /* of a grant: the owner had nothing in that range before */
	unsigned failed_wakings;
};

TAILQ_HEAD(petition_queue, petition);

static inline bool
petition_lets_go(const struct petition *petition)
{
	return petition->proc == PROC_NLM_UNLOCK || petition->proc == PROC_NLM_CANCEL;
}

struct locked_file {
	struct handle handle; /* ours */
	struct handle nas_handle;
	uint32_t export; /* its id */
	LIST_HEAD(, holding) holdings;
	TAILQ_ENTRY(locked_file) in_idle; /* while it has none */
	int64_t busy_since, freed_at, rest_until;
};

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_SAVING,
	ACTIVITY_ASKING, /* the NAS */
	ACTIVITY_WAKING, /* a waiter in the kernel */
};

/* How the first range of `unchecked` is to be made sure of next. */
enum check {
	CHECK_TEST,
	CHECK_RECLAIM, /* the NAS has restarted */
	CHECK_CONFIRM, /* somebody holds it */
	CHECK_RETAKE,  /* nobody does */
};

struct holding {
	TAILQ_ENTRY(holding) entry, at_post;
	LIST_ENTRY(holding) in_file;
	struct desk *desk;
	struct locked_file *file;
	struct owner owner;
	bool ownerless; /* all that is left is to release `surplus` */

	struct post *post; /* or NULL */
	uint32_t svid;     /* toward the NAS */
	int32_t state;
	struct credential caller; /* of its last LOCK */
	bool anchors;             /* it counts in its post's `anchors` */

	struct ranges held;      /* what the kernel has been or is being told */
	struct ranges unchecked; /* of that, what the NAS may not have */
	struct ranges surplus;   /* what the NAS may have besides */
	enum check check;
	int64_t check_at, release_at;
	bool auditing;
	bool bereft; /* a loss has been reported, so audits let a rival pass */

	struct petition_queue queue, waits;
	struct petition *asked;   /* of those, the one that the NAS has; or NULL */
	struct petition *granted; /* in neither: the kernel has yet to be told; or NULL */

	bool listed;  /* the logbook has it */
	bool lasting; /* and at its present post, on the disk itself */
	bool unsaved;

	enum activity activity;
	struct event *alarm;
};

struct post {
	LIST_ENTRY(post) entry;
	struct desk *desk;
	uint32_t export; /* its id */
	struct line line;
	TAILQ_HEAD(, holding) holdings;
	unsigned anchors; /* holdings that have a lock, or may be getting one */

	bool chosen;           /* new locks would go here */
	int64_t failing_since; /* the link works and the lock manager does not; else 0 */
	bool refusing;         /* it has never worked, and locks fail rather than wait */
	bool cut_off;          /* its link is down */
	bool in_grace;         /* by the last check; its locks have been or are being reclaimed */
	bool blind;            /* its TEST has overlooked a shared lock, on this connection */
	bool warned;
	int64_t audited_at;
};

struct desk {
	struct event_base *base;
	const struct service *service;
	struct monitor *const *monitors;
	struct logbook *logbook;
	struct lockd *lockd;
	void (*advance)(evutil_socket_t fd, short what, void *holding);

	void *files; /* a tsearch() tree */
	TAILQ_HEAD(, locked_file) idle_files;
	TAILQ_HEAD(, holding) holdings;
	LIST_HEAD(, post) posts;
	unsigned holding_count, petition_count;
	uint32_t last_svid;
	uint64_t proven; /* the exports whose lock manager has answered, a bit for each index */

	uint64_t taken, reclaimed, lost;
	int64_t lost_at;
};

/* The export with that id, or NULL if the conf file no longer has it. */
const struct export *desk_export(const struct desk *desk, uint32_t id);
const char *desk_export_name(const struct desk *desk, uint32_t id);

/* The file's part of the metadata cache, or NULL. */
struct meta_export *desk_volume(const struct desk *desk, const struct locked_file *file);

/*
 * Whether a write that this host has abandoned may still reach the file. No lock on it is given up
 * on the NAS meanwhile, or that write could undo what the next holder writes.
 */
bool desk_file_is_fenced(const struct desk *desk, const struct locked_file *file, int64_t now);

/* Forgets the files that have not been locked for a while. */
void desk_tick(struct desk *desk, int64_t now);
void desk_clear(struct desk *desk);

/* `make` is what it is to be if it is new. It lasts while it has holdings. */
struct locked_file *desk_file(struct desk *desk, const struct locked_file *make);

bool desk_knows(const struct desk *desk, const struct locked_file *file);

/* These may return NULL. Without an owner, the holding is ownerless. */
struct holding *holding_find(const struct locked_file *file, const struct owner *owner);
struct holding *holding_new(struct desk *desk, struct locked_file *file, const struct owner *owner);
void holding_free(struct holding *holding);

/* Under locks = local, the NAS hears only of the holdings that an earlier run left there. */
bool holding_is_local(const struct holding *holding);

void holding_set_post(struct holding *holding, struct post *post);
void holding_set_anchor(struct holding *holding, bool anchors);

/* Has the clerk look at it soon. */
void holding_poke(struct holding *holding);

/* Notes that the NAS may have anything in that range. */
void holding_doubt(struct holding *holding, struct range range);

/* Takes the range from `held`, to be released on the NAS. */
void holding_release(struct holding *holding, struct range range);

/* Another holding of this host that stands in the way, or NULL. */
const struct holding *holding_rival(const struct holding *holding, struct range range);

/* Copies the model into the holding's queue, and takes over its asker. */
struct petition *petition_add(struct holding *holding, const struct petition *model);
void petition_move_to_waits(struct petition *petition);

/* Takes it out of the queue or the waits. */
void petition_detach(struct petition *petition);

/* For one that is detached, and has no asker. */
void petition_free(struct petition *petition);

#endif
