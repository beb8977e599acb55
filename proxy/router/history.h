/*
 * The file CONTROL.history: the newest attributes that this host has seen of each object, the names
 * that it has changed, and the node that is known to have each. It outlives the process, so that a
 * restart does not make the host miss its own writes. Its tables have a fixed size, and drop what
 * is least likely to be needed. doc/routing.md gives the format. Any thread.
 *
 * Nodes are given by node_select_node_key(), and times by the monotonic clock.
 */
#ifndef PROXY_ROUTER_HISTORY_H
#define PROXY_ROUTER_HISTORY_H

#include "nfs/handle.h"
#include "proxy/lib/address.h"
#include "proxy/lib/clock.h"

/* How long a node is expected to serve from its cache. NFS-Ganesha's default is a minute. */
#define NODE_CACHE_TTL (75 * SECOND)

struct object_history {
	fattr3 attributes;        /* its type is 0 if none have been seen */
	uint64_t node;            /* that showed them first, or made our last change */
	uint64_t attributes_node; /* that showed them; it differs from `node` only while they are
				   * `outdated`
				   */
	uint64_t read_node; /* the node that has served READs of this version, or SEVERAL_NODES */
	int64_t updated_at;

	/* When this host last changed it at all, changed a name in it, and changed its permissions.
	 */
	int64_t changed_at, names_changed_at, access_changed_at;
	int64_t stale_seen_at; /* when a node last showed an older version */

	/* Digests of versions that our changes have replaced: the last, and the last on another
	 * node. */
	uint32_t superseded[2];
	uint32_t predecessor; /* the last one that was replaced on a node that had shown it */

	uint16_t links_removed; /* the names of it that we have removed since its attributes were
				 * seen
				 */
	bool outdated : 1;      /* we have changed it since, and have not seen the result */
	bool hidden_change : 1; /* our last change left the attributes as they were */
	bool may_shrink : 1;    /* with this ctime, a larger size can be an earlier one */
	bool seen_on_other_node : 1; /* another node has shown this version too */
};

#define SEVERAL_NODES UINT64_MAX

enum history_name_state {
	NAME_ABSENT,
	NAME_PRESENT,
	NAME_UNKNOWN, /* the reply to our change was lost */
};

struct name_history {
	uint64_t node; /* that made the change */
	int64_t changed_at;
	uint64_t old_handle_hash; /* the hash of the handle that the name led to before; or 0 */
	uint8_t state;            /* enum name_state */
	struct handle handle;     /* for NAME_PRESENT; empty if it is not known */
};

enum disagreement {
	DISAGREEMENT_NONE,
	DISAGREEMENT_ATTRIBUTES,
	DISAGREEMENT_NAME,
};

/* What has shown that an export's nodes are not coherent. */
struct incoherence {
	uint32_t export; /* its id */
	uint32_t kind;   /* enum disagreement */
	int64_t found_at;
	union address servers[2];
};

/* What a reply says of one object. */
struct history_sample {
	uint64_t key;
	const fattr3 *attributes; /* NULL only for a change */
	uint64_t node;
	int64_t sent_at, now;
	bool is_read; /* it answers a READ */
};

/* What one of our mutations has done to that object. */
struct history_change {
	const wcc_attr *before; /* or NULL */
	bool names, access, size, data, unlinks;
};

struct history;

/* The number of sets of eight objects in the daemon's table. Names get half as many. */
#define HISTORY_SETS 4096

size_t history_size(unsigned sets);

/* The memory stays the caller's. What it holds of another `boot` or format is erased. */
struct history *history_open(void *memory, unsigned sets, uint64_t boot);
void history_close(struct history *history);

uint64_t history_object_key(uint32_t export, const nfs_fh3 *handle);
uint64_t history_name_key(uint32_t export, const diropargs3 *name);

/* Both give zeros, and so a `node` of 0, for what they do not have. */
struct object_history history_find_object(struct history *history, uint64_t key);
struct name_history history_find_name(struct history *history, uint64_t key);

/* Whether a recent change of this object may have been dropped to make room. */
bool history_may_have_evicted(struct history *history, uint64_t key, int64_t now);

/* The caller has found the attributes no older than what was known when the call was sent. */
void history_record_attributes(struct history *history, const struct history_sample *sample);
void history_record_change(struct history *history, const struct history_sample *sample,
			   const struct history_change *change);
void history_record_stale_reply(struct history *history, uint64_t key, int64_t now);

void history_record_name(struct history *history, uint64_t key, const struct name_history *name);

/* Forgets the name, unless it has been changed again since `sent_at`. */
void history_forget_name(struct history *history, uint64_t key, int64_t sent_at);

/* The place for the export with this slot. The caller guards it. */
struct incoherence *history_incoherence(struct history *history, uint8_t slot);

/* A digest of the size and the two times, which is never 0. */
uint32_t history_version_digest(const fattr3 *attributes);
uint32_t history_wcc_digest(const wcc_attr *before);

/* Whether the attributes are those of a version that one of our changes has replaced. */
bool history_is_superseded(const struct object_history *seen, const fattr3 *attributes);

/* Whether they look older than what has been seen. Only the node that showed that can tell. */
bool history_looks_older(const struct object_history *seen, const fattr3 *attributes);

/*
 * Whether they still count a name that we have removed. Even the node that removed it can do so, if
 * it took the name for another file's.
 */
bool history_counts_removed_link(const struct object_history *seen, const fattr3 *attributes,
				 int64_t now);

/* The node whose word counts against a reply with these attributes, which may be NULL. */
uint64_t history_witness(const struct object_history *seen, const fattr3 *attributes);

static inline bool
history_is_recent(int64_t time, int64_t now)
{
	return time != 0 && now - time < NODE_CACHE_TTL;
}

#endif
