/*
 * The metadata cache. It holds attributes, names, absent names, listings, link targets, ACLs,
 * FSINFO, PATHCONF and what each user may do. caching.md describes the behaviour.
 *
 * The caller offers each call to metacache_lookup(), and gives the NAS's reply to
 * metacache_insert(). It brackets each mutation with metacache_begin_mutation() and
 * metacache_end_mutation(). What is cached belongs to one version of an object (see
 * version_equal()), and is dropped when a reply shows another.
 *
 * All handles are the NAS's own. The cache does no I/O and reads no clock; the caller passes the
 * time. Any thread may call these functions, except where noted.
 */
#ifndef METACACHE_METACACHE_H
#define METACACHE_METACACHE_H

#include "metacache/miss.h"
#include "metacache/nas_clock.h"
#include "metacache/path_digest.h"
#include "metacache/policy.h"
#include "nfs/handle.h"
#include "nfs/reply.h"

struct metacache;

/* A meta_export is one export's part of the cache. */
struct meta_export;

struct subtree_rule {
	const char *path; /* normalized, relative to the export's root */
	struct meta_policy policy;
};

struct metacache_stats {
	uint64_t files, bytes, limit;
	int64_t full_at; /* when something in use last did not fit; or 0 */
};

struct metacache *metacache_new(uint64_t limit);
void metacache_free(struct metacache *cache);
struct metacache_stats metacache_stats(const struct metacache *cache);

/*
 * Adds an export, or returns NULL if memory is short. `id` identifies it in snapshots, and the
 * cache feeds `clock` with the times that it sees. Other threads may only sweep the cache
 * meanwhile.
 */
struct meta_export *metacache_add_export(struct metacache *cache, uint32_t id,
					 struct nas_clock *clock, struct meta_policy policy,
					 const struct subtree_rule *rules, size_t rule_count);

/*
 * Replaces the rules, and revalidates whatever gets a longer TTL. Other threads may only sweep the
 * cache meanwhile. Returns false if memory is short.
 */
bool metacache_set_rules(struct meta_export *export, struct meta_policy policy,
			 const struct subtree_rule *rules, size_t rule_count, int64_t now);

/* After the limit is lowered, metacache_shrink() frees the excess. Keep it off event loops. */
void metacache_set_limit(struct metacache *cache, uint64_t limit);
void metacache_shrink(struct metacache *cache);

/* Sets the root handle; later calls do nothing. Until then, every object is disconnected. */
void metacache_set_root(struct meta_export *export, const nfs_fh3 *root);

/* Drops all that is cached for an export with a new identity. No call may use it meanwhile. */
void metacache_replace_root(struct meta_export *export, const nfs_fh3 *root, int64_t now);

/*
 * A mount point is a mounted directory, such as a nested export, that no LOOKUP leads to. The rules
 * and refreshes of `path` then apply to it. `key` is handle_hash() of its handle, and `path` is as
 * in struct subtree_rule. Each addition that returns true may be undone by one removal.
 */
bool metacache_add_mount_point(struct meta_export *export, uint64_t key, const char *path,
			       int64_t now);
void metacache_remove_mount_point(struct meta_export *export, uint64_t key);

/* With meta_hints, metacache_lookup() tells the caller how to proceed after a hit or a miss. */
struct meta_hints {
	bool coalesce;         /* waiting for an identical call may make this a hit */
	bool send_access;      /* an ACCESS of the directory would probably make this a hit */
	bool send_dir_getattr; /* a GETATTR of `dir` would probably make this a hit */
	bool only_if_offline;  /* the reply has a denial that may be outdated */
	bool use_large_page;   /* the listing will be cached, so fetch more of it */
	bool uncached;         /* the subtree is not cached */
	int64_t revalidate_at; /* when to send a GETATTR of `dir`; or 0 */
	struct handle dir;
	enum miss_reason miss;
};

/* Returns true on a hit, with `reply` filled in. It sets `hints` for both hits and misses. */
bool metacache_lookup(struct meta_export *export, const struct call *call, struct reply *reply,
		      struct meta_hints *hints, int64_t now);

/*
 * Returns true, and sets `attributes`, if the call's first handle is cached, however long ago it
 * was checked. Sets *cacheable to whether metacache_insert() could keep the result of the call.
 */
bool metacache_peek(struct meta_export *export, const struct call *call, fattr3 *attributes,
		    bool *cacheable, int64_t now);

enum meta_insert_result {
	META_INSERT_DONE,
	META_INSERT_WANTS_LISTING, /* LOOKUPs keep missing in this directory, so list it */
	META_INSERT_NOT_CACHED,    /* a page of a listing did not fit, or has not settled */
};

/* Caches the NAS's reply to a call that changes nothing and was sent at `sent_at`. */
enum meta_insert_result metacache_insert(struct meta_export *export, const struct call *call,
					 struct reply *reply, int64_t sent_at, int64_t now);

/* Drops an object for which the NAS returned NFS3ERR_STALE, and invalidates its directory. */
void metacache_purge_stale(struct meta_export *export, const nfs_fh3 *stale, int64_t now);

/* Returns the cookie to send to the NAS: 0 for one that the cache made up, else `cookie` itself. */
uint64_t metacache_nas_cookie(uint64_t cookie);

/* Must be called before a mutation is sent. Its objects miss until metacache_end_mutation(). */
void metacache_begin_mutation(struct meta_export *export, const struct call *call);

/*
 * Must be called before the mutation's reply is passed on. `reply` is NULL if none came.
 * `name_handles` are the objects that the names in a REMOVE, RMDIR or RENAME had beforehand, with
 * size 0 where there was none or it is unknown.
 */
void metacache_end_mutation(struct meta_export *export, const struct call *call,
			    struct reply *reply, const struct handle name_handles[2],
			    int64_t sent_at, int64_t now);

/* Forces a file, or a directory and its subtree, to be revalidated and listed again. */
void metacache_refresh(struct meta_export *export, const nfs_fh3 *top, int64_t now);

/* These refresh a directory and its files without its subdirectories, and the whole export. */
void metacache_refresh_files(struct meta_export *export, const nfs_fh3 *dir, int64_t now);
void metacache_refresh_all(struct meta_export *export, int64_t now);

/*
 * The next three functions apply another host's invalidations. Unlike a refresh, they leave
 * unrelated objects alone even if `object` is not cached.
 */

/* Forces `object` to be revalidated. Its names and link target survive an unchanged version. */
void metacache_revalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now);

/* Drops what is cached with `object`, which has changed even if its times have not. */
void metacache_invalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now);

/* Records that `object` was renamed into the directory `dir_key`, and refreshes its subtree. */
void metacache_note_rename(struct meta_export *export, const nfs_fh3 *object, uint64_t dir_key,
			   int64_t now);

/* Caps the TTL of attributes, whatever the rules say. META_FOREVER removes the cap. */
void metacache_set_max_ttl(struct meta_export *export, int64_t max_ttl);

/* Drops a file or a subtree, with immediate effect. metacache_sweep() frees the memory. */
void metacache_drop(struct meta_export *export, const nfs_fh3 *top, int64_t now);

/* Frees all dropped inodes. It visits the whole cache, so it is too slow for an event loop. */
void metacache_sweep(struct metacache *cache);

enum listing_state {
	LISTING_COMPLETE,
	LISTING_PARTIAL,   /* not read to its end, changed since, or out of memory */
	LISTING_TOO_YOUNG, /* can be cached once its version has settled */
	LISTING_NO_TTL,    /* never cached, as `ttl` is 0 */
	LISTING_UNCACHED,  /* never cached, as `cache` is off */
};

enum listing_state metacache_listing_state(struct meta_export *export, const nfs_fh3 *dir,
					   int64_t now);

/* A file_view is a copy of what the data caches need to know about a file. */
struct file_view {
	bool cacheable; /* its data may be cached */
	bool mutating;  /* one of our mutations may be in flight */
	bool no_ttl;
	bool known; /* an inode is cached; if also `cacheable`, the fields below are set */

	fattr3 attributes;
	bool attrs_valid;   /* `attributes` may be used without asking the NAS */
	int64_t checked_at; /* when they were requested; 0 if they need revalidation */
	bool readable;      /* the NAS has let the caller read this version */
	bool settled;       /* no further change can get the same times */
	int64_t margin;     /* the age at which it settles */
	size_t rule;        /* the rule's number, from 1; or 0 */
	uint64_t dir_key;   /* of the file's directory; or 0 */
	struct path_digest digest;
};

/* Fills in `view` for a read at `at`. Unless `caller` is NULL, that counts as a use of the file. */
void metacache_view(struct meta_export *export, const nfs_fh3 *file,
		    const struct credential *caller, int64_t at, struct file_view *view);

/* Returns true if the caller may read, and the attributes are valid or newer than the READ. */
static inline bool
file_view_allows_read(const struct file_view *view, int64_t arrived_at)
{
	return view->readable && (view->attrs_valid || view->checked_at >= arrived_at);
}

/*
 * Returns true if the attributes are recent enough to fetch data ahead with. The data's version is
 * checked again when it is served.
 */
static inline bool
file_view_is_recent(const struct file_view *view, int64_t now)
{
	return view->attrs_valid || view->checked_at >= now - 3 * META_SECOND;
}

/* Finds the handle of a cached directory by its key, which is handle_hash() of that handle. */
bool metacache_find_dir(struct meta_export *export, uint64_t key, struct handle *dir);

/* Returns PATH_DIGEST_UNKNOWN if the directory's path is unknown. */
struct path_digest metacache_dir_digest(struct meta_export *export, const nfs_fh3 *dir);

/*
 * If the object is cached, sets the digest and key of its directory (its own, if it is one).
 * Returns true if it is cached and its rule allows caching.
 */
bool metacache_locate(struct meta_export *export, const nfs_fh3 *handle, struct path_digest *digest,
		      uint64_t *dir_key);

/*
 * Writes the path from the export's root, with a slash before each name. Returns false if the path
 * is unknown or does not fit.
 */
bool metacache_dir_path(struct meta_export *export, uint64_t dir_key, char *path, size_t size);

/* Finds the name of `file` among the first two thousand cached names of a directory. */
bool metacache_find_name(struct meta_export *export, uint64_t dir_key, const nfs_fh3 *file,
			 char *name, size_t size);

#endif
