/*
 * The fences of one export. A copy of a mutation is *abandoned* when we go on without its reply.
 * The NAS may still carry it out, so it gets a fence, which holds back every call that it could
 * undo until there is evidence that it no longer can. doc/failover.md lists that evidence.
 *
 * While a fence's connection is open, the fence belongs to that connection's worker, which lets it
 * go with fences_handle_reply() or fences_connection_closed(). Any thread.
 */
#ifndef PROXY_FENCE_FENCES_H
#define PROXY_FENCE_FENCES_H

#include <limits.h>

#include "proxy/export/export.h"
#include "proxy/fence/write_state.h"
#include "proxy/lib/clock.h"

/* TCP assumes that no packet lives longer (RFC 9293 section 3.4.2). */
#define MAX_SEGMENT_LIFETIME (2 * MINUTE)

struct fences;
struct fence;

/* What a fence needs to know of a mutation. */
struct fence_subject {
	uint64_t id; /* a mutation never waits for the fences with its own id */
	struct footprint footprint;
	const struct call *call;
	bool is_internal; /* it is the daemon's, and no client's */
};

/*
 * Takes up the export's fences from the last run, and makes fences of what that had in flight.
 * Two exports may reach the same file, so all those that `other` joins heed each other's fences.
 * No worker may run meanwhile.
 */
struct fences *fences_new(const struct export *export, struct shm_table *records,
			  struct fences *other, int64_t now);

/* The records of fences that still stand are left for the next run. */
void fences_free(struct fences *fences);

/* Holds every mutation back until then, for a start with no record of the last run. */
void fences_hold_all(struct fences *fences, int64_t until);

/* Every copy has a record while it is in flight. Returns NULL if the copy must wait for one. */
struct mutation_record *fences_alloc_record(struct fences *fences);
void fences_publish_record(struct fences *fences, struct mutation_record *record,
			   const struct fence_subject *subject, const struct endpoints *connection);

/* For a copy that was answered, or never sent. Accepts NULL. */
void fences_release_record(struct fences *fences, struct mutation_record *record);

/* Takes over the record of a copy that is being abandoned. */
struct fence *fences_add(struct fences *fences, struct mutation_record *record,
			 const struct call *call, int64_t now);

/* The copy has had its reply, which may have the handle of an object that it has made. */
void fences_handle_reply(struct fences *fences, struct fence *fence, bool succeeded,
			 const nfs_fh3 *new_handle);

/* For one of fences_take_cleanup(). */
void fences_finish_cleanup(struct fences *fences, struct fence *fence);

/* It will have none. `acknowledged` says whether the NAS's TCP has confirmed all of it. */
void fences_connection_closed(struct fences *fences, struct fence *fence, bool acknowledged,
			      int64_t now);

/* Whether the fence would end if its connection were reset, by `write_fence` or by command. */
bool fences_needs_reset(struct fences *fences, const struct fence *fence, int64_t now);

/*
 * The only abandoned copy of mutation `id` has had its effect. If that effect may as well be
 * another host's, it ends the fence only once the copy's own reply can no longer come.
 */
void fences_handle_effect(struct fences *fences, uint64_t id, bool certainly_ours);

/* Whether the mutation must wait. The fence in its way shows in fences_report() for a moment. */
bool fences_must_wait(struct fences *fences, const struct fence_subject *subject, int64_t now);

enum own_fence_state {
	OWN_FENCES_NONE,
	OWN_FENCES_ACTIVE,
	OWN_FENCES_ENDING, /* each copy's node answers, and fence_checker.h is at work on it */
};

/* The state of the mutation's own fences. With `waiting`, they show in fences_report(). */
enum own_fence_state fences_own_state(struct fences *fences, const struct fence_subject *subject,
				      bool waiting, int64_t now);

/*
 * A RENAME does not wait for the abandoned call that made its source, or a checkpoint would wait
 * for a dead node. That call may then make the name a second time. This notes which object the
 * RENAME moves, or NULL if that is unknown, and has the fence hold back new uses of the name.
 */
void fences_record_rename(struct fences *fences, const struct fence_subject *rename,
			  const struct handle *moved);

/* Whether a fence that this RENAME has passed still stands. */
bool fences_bypassed_by(struct fences *fences, const struct fence_subject *rename);

/* A fence that a RENAME has passed, and whose copy can no longer run. It waits for its cleanup. */
struct fence_cleanup {
	struct fence *fence; /* for fences_finish_cleanup() */
	struct mutation_record creation;
	uint64_t new_handle_hash; /* the hash of the handle in the copy's own reply; 0 if there was
				     none */
};

/* Finds one that no worker has taken yet. */
bool fences_take_cleanup(struct fences *fences, struct fence_cleanup *cleanup, int64_t now);

bool fences_any_active(const struct fences *fences, int64_t now);

/* Whether an abandoned copy may still change this file's data, so that an unlock must wait. */
bool fences_cover_file(struct fences *fences, const nfs_fh3 *file, int64_t now);

/* Ends the fences of calls that were sent to this address. Returns how many they were. */
size_t fences_declare_dead(struct fences *fences, const union address *server);

/* The fences of one closed connection, for fence_checker.h. */
struct fence_group {
	uint64_t id;
	struct endpoints connection;
	int64_t packets_expire_at; /* 0 if the node has had all the copies already */
	size_t object_count;
	struct fenced_object {
		struct object_record record;
		bool is_dir;
	} * objects; /* that the copies would change, each once; the caller frees them */
};

/* Finds a closed connection that has not been returned before. */
bool fences_next_group(struct fences *fences, struct fence_group *group, int64_t now);
bool fences_group_is_active(struct fences *fences, uint64_t group, int64_t now);
void fences_end_group(struct fences *fences, uint64_t group);

enum fence_wait {
	FENCE_WAITS_FOR_REPLY,
	FENCE_WAITS_FOR_NODE,
	FENCE_WAITS_FOR_PACKETS, /* or for the node, whichever comes first */
};

struct fence_report {
	struct mutation_record abandoned;
	enum fence_wait waits_for;
	int64_t ends_at; /* at the latest; CONFIG_FOREVER if only evidence ends it */
	unsigned held_proc;
	int64_t held_since;
	char name[NAME_MAX + 1]; /* in the directory `abandoned.object`; empty for a file's fence */
};

/* Lists up to `most` of the fences that hold a call back. Sets *standing to the number of all. */
size_t fences_report(struct fences *fences, struct fence_report *reports, size_t max_reports,
		     size_t *active_count, int64_t now);

#endif
