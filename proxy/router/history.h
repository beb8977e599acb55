/*
 * The history holds the newest attributes that this host has seen of each object, the names that it
 * has changed, and the node that is known to have each. The recheck stage uses it to detect stale
 * replies.
 *
 * It is kept in the file CONTROL.history, so that the host does not miss its own writes after a
 * restart of the daemon. The tables are set-associative and of fixed size, and evict what was only
 * read before what was changed recently. doc/formats.md describes the file.
 *
 * Nodes are identified by node_select_node_key(), and times are from the monotonic clock. Any
 * thread may call these functions.
 */
#ifndef PROXY_ROUTER_HISTORY_H
#define PROXY_ROUTER_HISTORY_H

#include "nfs/handle.h"
#include "proxy/lib/address.h"
#include "proxy/lib/clock.h"

/* A node is assumed to cache for at most this long. NFS-Ganesha's default is 60 s. */
#define NODE_CACHE_TTL (75 * SECOND)

struct object_history {
	fattr3 attributes;        /* `type` is 0 if none have been seen */
	uint64_t node;            /* first showed `attributes`, or ran our last change */
	uint64_t attributes_node; /* showed `attributes`; equals `node` unless `outdated` */
	uint64_t read_node;       /* served the READs of this version, or SEVERAL_NODES */
	int64_t updated_at;

	/* These say when this host last changed the object, a name in it, and its permissions. */
	int64_t changed_at, names_changed_at, access_changed_at;
	int64_t stale_seen_at; /* when a node last showed an older version */

	/*
	 * These are digests of versions that our changes have replaced: the last one, and the last
	 * one that another node may have cached.
	 */
	uint32_t superseded[2];
	uint32_t predecessor; /* last version replaced on a node that had shown it */

	uint16_t links_removed;      /* hard links that we removed since `attributes` */
	bool outdated : 1;           /* we changed the object, and have not seen the result */
	bool hidden_change : 1;      /* our last change left the attributes the same */
	bool may_shrink : 1;         /* with this ctime, a larger size may be older */
	bool seen_on_other_node : 1; /* another node has shown this version too */
};

#define SEVERAL_NODES UINT64_MAX

enum history_name_state {
	NAME_ABSENT,
	NAME_PRESENT,
	NAME_UNKNOWN, /* the reply to our change was lost */
};

struct name_history {
	uint64_t node; /* ran our change */
	int64_t changed_at;
	uint64_t old_handle_hash; /* of what the name led to before, or 0 */
	uint8_t state;            /* enum history_name_state */
	struct handle handle;     /* for NAME_PRESENT; empty if unknown */
};

enum disagreement {
	DISAGREEMENT_NONE,
	DISAGREEMENT_ATTRIBUTES,
	DISAGREEMENT_NAME,
};

/* This records that two of an export's nodes were found not to be coherent. */
struct incoherence {
	uint32_t export; /* the export's id */
	uint32_t kind;   /* enum disagreement */
	int64_t found_at;
	union address servers[2];
};

/* A sample is what one reply says about one object. */
struct history_sample {
	uint64_t key;
	const fattr3 *attributes; /* may be NULL only for history_record_change() */
	uint64_t node;
	int64_t sent_at, now;
	bool is_read; /* the call was a READ */
};

struct history_change {
	const wcc_attr *before; /* the pre-op attributes, or NULL */
	bool names, access, size, data, unlinks;
};

struct history;

/* The daemon's table has this many sets of eight objects, and half as many sets of names. */
#define HISTORY_SETS 4096

size_t history_size(unsigned sets);

/*
 * `memory` must have history_size() bytes, and remains the caller's. Contents from another `boot`
 * or format are erased.
 */
struct history *history_open(void *memory, unsigned sets, uint64_t boot);
void history_close(struct history *history);

uint64_t history_object_key(uint32_t export, const nfs_fh3 *handle);
uint64_t history_name_key(uint32_t export, const diropargs3 *name);

/* For an unknown key, both return zeros, and thus a `node` of 0. */
struct object_history history_find_object(struct history *history, uint64_t key);
struct name_history history_find_name(struct history *history, uint64_t key);

/* Returns whether a recent change of the object with `key` may have been evicted. */
bool history_may_have_evicted(struct history *history, uint64_t key, int64_t now);

/* The attributes must be no older than what was known when the call was sent. */
void history_record_attributes(struct history *history, const struct history_sample *sample);

/* Records one of our mutations, with the post-op attributes in `sample` if there are any. */
void history_record_change(struct history *history, const struct history_sample *sample,
			   const struct history_change *change);
void history_record_stale_reply(struct history *history, uint64_t key, int64_t now);

void history_record_name(struct history *history, uint64_t key, const struct name_history *name);

/* Forgets the name, unless it has been changed again since `sent_at`. */
void history_forget_name(struct history *history, uint64_t key, int64_t sent_at);

/* Returns the record of the export with `slot`. The caller must serialize access to it. */
struct incoherence *history_incoherence(struct history *history, uint8_t slot);

/* Both return a digest of the size, mtime and ctime, which is never 0. */
uint32_t history_version_digest(const fattr3 *attributes);
uint32_t history_wcc_digest(const wcc_attr *before);

/* Returns whether `attributes` belong to a version that one of our changes has replaced. */
bool history_is_superseded(const struct object_history *seen, const fattr3 *attributes);

/*
 * Returns whether `attributes` look older than `seen`: they have an earlier ctime, are superseded,
 * or differ at an equal ctime other than by growth. Only the witness can tell whether they really
 * are.
 */
bool history_looks_older(const struct object_history *seen, const fattr3 *attributes);

/*
 * Returns whether the `nlink` in `attributes` still counts a hard link that we removed. Even the
 * node that removed it can report that, if its cache had the name pointing to another file.
 */
bool history_counts_removed_link(const struct object_history *seen, const fattr3 *attributes,
				 int64_t now);

/* Returns the node that is authoritative against a reply with `attributes`, which may be NULL. */
uint64_t history_witness(const struct object_history *seen, const fattr3 *attributes);

/* Returns whether a node may still have cached the state from before `time`. 0 means never. */
static inline bool
history_is_recent(int64_t time, int64_t now)
{
	return time != 0 && now - time < NODE_CACHE_TTL;
}

#endif
