/*
 * The metadata cache: attributes, names, absent names, listings, symbolic links' targets, ACLs,
 * FSINFO, PATHCONF and who may do what. It answers calls and learns from replies, in the NAS's
 * handles. It has no sockets and reads no clock. Any thread, but where it says otherwise.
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

/* One export's part of the cache. */
struct meta_export;

struct subtree_rule {
	const char *path; /* normal, from the export's root, with no leading slash */
	struct meta_policy policy;
};

struct metacache_stats {
	uint64_t files, bytes, limit;
	int64_t full_at; /* when something in use last had to go or stay out; or 0 */
};

struct metacache *metacache_new(uint64_t limit);
void metacache_free(struct metacache *cache);
struct metacache_stats metacache_stats(const struct metacache *cache);

/*
 * While no other thread uses the cache, but to sweep it. `id` names the export in saved files. The
 * cache tells the clock what it sees.
 */
struct meta_export *metacache_add_export(struct metacache *cache, uint32_t id,
					 struct nas_clock *clock, struct meta_policy policy,
					 const struct subtree_rule *rules, size_t rule_count);

/* Likewise. What comes under a laxer rule is checked again. Returns false if memory is short. */
bool metacache_set_rules(struct meta_export *export, struct meta_policy policy,
			 const struct subtree_rule *rules, size_t rule_count, int64_t now);

/* What is over a lower limit goes by metacache_shrink(), which is not for an event loop. */
void metacache_set_limit(struct metacache *cache, uint64_t limit);
void metacache_shrink(struct metacache *cache);

/* May be repeated. Until it has been said, no handle's place in the tree is known. */
void metacache_set_root(struct meta_export *export, const nfs_fh3 *root);

/* The export has another identity. Drops all that is cached. While no call uses the volume. */
void metacache_replace_root(struct meta_export *export, const nfs_fh3 *root, int64_t now);

/* A mounted directory whose handle no LOOKUP from the root gives, such as a nested export's. */
struct mount_point {
	uint64_t key;     /* handle_hash() */
	const char *path; /* as in struct subtree_rule */
};

/* Replaces the volume's mount points. Each comes under the rules and refreshes of its path. */
void metacache_set_mount_points(struct meta_export *export, const struct mount_point *points,
				size_t count, int64_t now);

/* What the cache would like done, besides or instead of an answer. */
struct meta_hints {
	bool coalesce;    /* an equal call that is in flight may well fill the cache for this one */
	bool send_access; /* an ACCESS of the directory would probably make this a hit */
	bool send_dir_getattr; /* so would a GETATTR of `directory` */
	bool only_if_offline;  /* the answer refuses something for a cause that may have passed */
	bool use_large_page;   /* a listing will be kept, so a larger page is not wasted */
	bool uncached;         /* the subtree is not cached */
	int64_t revalidate_at; /* unless 0: `directory` is in use, and wants a GETATTR then */
	struct handle dir;
	enum miss_reason miss;
};

/* Returns true with the reply filled in. */
bool metacache_lookup(struct meta_export *export, const struct call *call, struct reply *reply,
		      struct meta_hints *hints, int64_t now);

enum meta_insert_result {
	META_INSERT_DONE,
	META_INSERT_WANTS_LISTING, /* it keeps missing LOOKUPs, and a listing would end that */
	META_INSERT_NOT_CACHED,    /* a page of a listing found no room, or is too young */
};

/* Takes in the NAS's reply to a call that changes nothing. */
enum meta_insert_result metacache_insert(struct meta_export *export, const struct call *call,
					 struct reply *reply, int64_t sent_at, int64_t now);

/* The NAS has called a handle stale. Its directory's names go with it. */
void metacache_purge_stale(struct meta_export *export, const nfs_fh3 *stale, int64_t now);

/* A listing's cookie may be one of the cache's own. This is where the NAS would go on. */
uint64_t metacache_nas_cookie(uint64_t cookie);

/* Every mutation is begun before it is sent, and ended before its reply goes on. */
void metacache_begin_mutation(struct meta_export *export, const struct call *call);

/*
 * `reply` is NULL if there is none. `named` has what the call's names led to beforehand, where that
 * matters and is known; else handles of size 0.
 */
void metacache_end_mutation(struct meta_export *export, const struct call *call,
			    struct reply *reply, const struct handle name_handles[2],
			    int64_t sent_at, int64_t now);

/* Has a file, or a directory and all below it, checked and listed again. */
void metacache_refresh(struct meta_export *export, const nfs_fh3 *top, int64_t now);

/* The same for a directory and its files but not the directories below, and for everything. */
void metacache_refresh_files(struct meta_export *export, const nfs_fh3 *dir, int64_t now);
void metacache_refresh_all(struct meta_export *export, int64_t now);

/* These three touch no other object, even if the cache lacks this one. */

/* Has it checked again. What is unchanged is kept. */
void metacache_revalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now);

/* It has changed, whatever its times say. */
void metacache_invalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now);

/* Another host has renamed it into the directory of that key. All below it is checked again. */
void metacache_note_rename(struct meta_export *export, const nfs_fh3 *object, uint64_t dir_key,
			   int64_t now);

/* Whatever the rules, no check counts for longer than this. META_FOREVER undoes it. */
void metacache_set_max_ttl(struct meta_export *export, int64_t max_ttl);

/* Forgets it, with effect at once. The memory comes back by metacache_sweep(). */
void metacache_drop(struct meta_export *export, const nfs_fh3 *top, int64_t now);

/* Frees what was dropped. It takes as long as the cache is large, so not on an event loop. */
void metacache_sweep(struct metacache *cache);

enum listing_state {
	LISTING_COMPLETE,
	LISTING_PARTIAL,   /* not read to its end, changed since, or without room */
	LISTING_TOO_YOUNG, /* it has just changed, and can be kept once it has settled */
	LISTING_NO_TTL,    /* it is never kept */
	LISTING_UNCACHED,  /* by a rule */
};

enum listing_state metacache_listing_state(struct meta_export *export, const nfs_fh3 *dir,
					   int64_t now);

/* What the block cache needs to know of a file. */
struct file_view {
	bool cacheable; /* its data may be */
	bool mutating;  /* a mutation of ours may be in flight */
	bool no_ttl;
	bool known; /* the rest is set */

	fattr3 attributes;
	bool attrs_valid;   /* they may be used without asking */
	int64_t checked_at; /* when they were asked for; 0 if there is cause to doubt them */
	bool readable;      /* the NAS has let this caller read this version */
	bool settled;       /* no further change can get the same times */
	int64_t margin;     /* the age at which it settles */
	size_t rule;        /* among the volume's, from 1; or 0 */
	uint64_t dir_key;   /* its key; or 0 */
	struct path_digest digest;
};

/* As it is for a read at that time. With a caller, it counts as a use. */
void metacache_view(struct meta_export *export, const nfs_fh3 *file,
		    const struct credential *caller, int64_t at, struct file_view *view);

/* Whether the attributes hold for a READ that came at that time, and the caller may read. */
static inline bool
file_view_allows_read(const struct file_view *view, int64_t arrived_at)
{
	return view->readable && (view->attrs_valid || view->checked_at >= arrived_at);
}

/* Whether they are recent enough to fetch data by. That data is checked again when it is served. */
static inline bool
file_view_is_recent(const struct file_view *view, int64_t now)
{
	return view->attrs_valid || view->checked_at >= now - 3 * META_SECOND;
}

bool metacache_find_dir(struct meta_export *export, uint64_t key, struct handle *dir);
struct path_digest metacache_dir_digest(struct meta_export *export, const nfs_fh3 *dir);

/*
 * Sets the lineage and key of a directory, or of the one that holds a file, if it has the object.
 * Returns whether it has, and keeps the files there too.
 */
bool metacache_locate(struct meta_export *export, const nfs_fh3 *handle, struct path_digest *digest,
		      uint64_t *dir_key);

/* From the export's root, with a slash before each name. */
bool metacache_dir_path(struct meta_export *export, uint64_t dir_key, char *path, size_t size);

/* Searches a directory's cached names for a file's, but only the first two thousand. */
bool metacache_find_name(struct meta_export *export, uint64_t dir_key, const nfs_fh3 *file,
			 char *name, size_t size);

#endif
