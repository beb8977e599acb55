/*
 * The fences of one export.
 *
 * Each transmission of a mutation is a *copy*. A copy is *abandoned* when the daemon goes on
 * without its reply. The NAS may still run that copy, even long after its retry, so the copy gets a
 * *fence*. The fence holds back every mutation that the copy could undo (see footprint.h) until one
 * of these ends it:
 * - The copy's reply arrives (abandoned.h).
 * - The copy's effect on a name shows that it has run (evidence.h).
 * - Its connection is closed, and the node has since been answering (fence_checker.h).
 * - Its connection is closed, TCP never acknowledged it, and MAX_SEGMENT_LIFETIME has passed.
 * - The operator runs `nfsplus declare-dead`, or a `write_fence` timeout expires.
 *
 * doc/failover.md explains why each is enough. Fences are recorded in CONTROL.writes, so they
 * survive a restart of the daemon.
 *
 * Any thread may call these functions. While a fence's connection is open, the fence belongs to
 * that connection's worker, which releases it with fences_handle_reply() or
 * fences_connection_closed().
 */
#ifndef PROXY_FENCE_FENCES_H
#define PROXY_FENCE_FENCES_H

#include <limits.h>

#include "proxy/export/export.h"
#include "proxy/fence/write_state.h"
#include "proxy/lib/clock.h"

/* TCP assumes that no packet stays in the network longer (RFC 9293 section 3.4.2). */
#define MAX_SEGMENT_LIFETIME (2 * MINUTE)

/* This leaves the fence checker time to end the fence of a copy whose connection is lost. */
#define LATE_NAME_WAIT (5 * SECOND)

struct fences;
struct fence;

struct fence_subject {
	uint64_t id; /* a mutation never waits for fences with its own id */
	struct footprint footprint;
	const struct call *call;
	bool is_internal; /* sent by the daemon itself, not by a client */
};

/*
 * Restores the export's fences from `records`, and adds a fence for each copy that the last run had
 * in flight. Two exports may reach the same file, so all exports form a ring and respect each
 * other's fences. `other` is any member of the ring, or NULL for the first. No worker may be
 * running.
 */
struct fences *fences_new(const struct export *export, struct shm_table *records,
			  struct fences *other, int64_t now);

/* The records of active fences are kept for the next run. */
void fences_free(struct fences *fences);

/* Returns the export's table of known_names.h, which is valid only while no fence is active. */
struct known_names *fences_known_names(const struct fences *fences);

/* Holds back all mutations until `until`. This is for a start with no record of the last run. */
void fences_hold_all(struct fences *fences, int64_t until);

/*
 * Every copy needs a record while it is in flight, in case the daemon dies. The router allocates
 * one, and publishes it just before sending. If fences_alloc_record() returns NULL, the copy must
 * wait.
 */
struct mutation_record *fences_alloc_record(struct fences *fences);
void fences_publish_record(struct fences *fences, struct mutation_record *record,
			   const struct fence_subject *subject, const struct endpoints *connection);

/* Frees the record of a copy that was answered or never sent. `record` may be NULL. */
void fences_release_record(struct fences *fences, struct mutation_record *record);

/* Creates the fence for a copy that is being abandoned. The fence takes over `record`. */
struct fence *fences_add(struct fences *fences, struct mutation_record *record,
			 const struct call *call, int64_t now);

/* Reports the copy's own reply. `new_handle` is the object that the copy created, or NULL. */
void fences_handle_reply(struct fences *fences, struct fence *fence, bool succeeded,
			 const nfs_fh3 *new_handle);

/* Frees a fence that fences_take_cleanup() returned. */
void fences_finish_cleanup(struct fences *fences, struct fence *fence);

/*
 * Reports that the copy can get no reply. `acknowledged` says whether the NAS's TCP acknowledged
 * the whole call.
 */
void fences_connection_closed(struct fences *fences, struct fence *fence, bool acknowledged,
			      int64_t now);

/*
 * Returns whether `write_fence` or fences_declare_dead() would end the fence, but its connection is
 * still open. The worker must then reset the connection, or TCP could still deliver the copy.
 */
bool fences_needs_reset(struct fences *fences, const struct fence *fence, int64_t now);

/*
 * Reports that the effect of mutation `id` is visible on the NAS, and that it has only one
 * abandoned copy. Unless `certainly_ours`, another host may have caused that effect, and the fence
 * stays until the copy's reply arrives or its connection closes.
 */
void fences_handle_effect(struct fences *fences, uint64_t id, bool certainly_ours);

/* Returns whether a fence holds back `subject`. If so, it appears briefly in fences_report(). */
bool fences_must_wait(struct fences *fences, const struct fence_subject *subject, int64_t now);

enum own_fence_state {
	OWN_FENCES_NONE,
	OWN_FENCES_ACTIVE,
	OWN_FENCES_ENDING, /* each copy's node is responsive, and the fence checker is at work */
};

/*
 * Returns the state of the fences of the mutation's own abandoned copies. If `waiting`, they appear
 * briefly in fences_report().
 */
enum own_fence_state fences_own_state(struct fences *fences, const struct fence_subject *subject,
				      bool waiting, int64_t now);

/*
 * A RENAME bypasses the fence of the call that created its source, because a checkpoint would
 * otherwise wait for a dead node. The abandoned copy may then create the source name a second time.
 * This function records the bypass, after which the fence holds back new uses of that name. `moved`
 * is the object that the RENAME moves, or NULL if that is unknown.
 */
void fences_record_rename(struct fences *fences, const struct fence_subject *rename,
			  const struct handle *moved);

/* Returns whether a fence that `rename` has bypassed is still active. */
bool fences_bypassed_by(struct fences *fences, const struct fence_subject *rename);

/*
 * This describes a fence that a RENAME has bypassed and whose copy can no longer run. The fence
 * stays until late_create.h has removed whatever the copy created.
 */
struct fence_cleanup {
	struct fence *fence; /* for fences_finish_cleanup() */
	struct mutation_record creation;
	uint64_t new_handle_hash; /* of the handle in the copy's reply; 0 if there was none */
};

/* Claims a cleanup that is due and that no other worker has claimed. Returns false if none is. */
bool fences_take_cleanup(struct fences *fences, struct fence_cleanup *cleanup, int64_t now);

/* Returns how often fences_finish_cleanup() has been called. */
uint64_t fences_finished_cleanups(const struct fences *fences);

/* Returns whether a RENAME has bypassed the fence of a creation in `dir`. */
bool fences_any_bypassed_in(struct fences *fences, const nfs_fh3 *dir);

/*
 * Reports that a reply shows `entry` in `dir`, and returns whether a cleanup may be about to remove
 * it. It returns true only for LATE_NAME_WAIT after the first such report, as the name may be
 * another host's while the copy's node is dead. The time starts anew when the cleanup becomes due.
 */
bool fences_expect_cleanup(struct fences *fences, const nfs_fh3 *dir,
			   const struct listing_entry *entry, int64_t now);

/* Returns whether the export has a fence, or fences_hold_all() is in effect. */
bool fences_any_active(const struct fences *fences, int64_t now);

/* Returns whether an abandoned copy may still change the data of `file`, so an unlock waits. */
bool fences_cover_file(struct fences *fences, const nfs_fh3 *file, int64_t now);

/* Ends the fences of the copies that were sent to `server`, and returns their number. */
size_t fences_declare_dead(struct fences *fences, const union address *server);

/* A group is the fences of one closed connection. The fence checker ends them together. */
struct fence_group {
	uint64_t id;
	struct endpoints connection;
	int64_t packets_expire_at; /* 0 if TCP acknowledged all the copies */
	size_t object_count;
	struct fenced_object {
		struct object_record record;
		bool is_dir;
	} * objects; /* what the copies would change, without duplicates; the caller frees it */
};

/* Claims the ungrouped fences of one closed connection. Returns false if there are none. */
bool fences_next_group(struct fences *fences, struct fence_group *group, int64_t now);
bool fences_group_is_active(struct fences *fences, uint64_t group, int64_t now);
void fences_end_group(struct fences *fences, uint64_t group);

enum fence_wait {
	FENCE_WAITS_FOR_REPLY,
	FENCE_WAITS_FOR_NODE,
	FENCE_WAITS_FOR_PACKETS, /* for MAX_SEGMENT_LIFETIME or the node, whichever is first */
};

struct fence_report {
	struct mutation_record abandoned;
	enum fence_wait waits_for;
	int64_t ends_at; /* at the latest; CONFIG_FOREVER if only evidence can end it */
	unsigned held_proc;
	int64_t held_since;
	char name[NAME_MAX + 1]; /* in the directory `abandoned.object`; empty for a file's fence */
};

/*
 * Fills in a report for each fence that is holding back a call, up to `max_reports`, and returns
 * their number. Sets *active_count to the number of all fences.
 */
size_t fences_report(struct fences *fences, struct fence_report *reports, size_t max_reports,
		     size_t *active_count, int64_t now);

#endif
