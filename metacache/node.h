/*
 * What is cached of one object. A plain file that one user reads takes nothing but its node, and
 * every byte of that counts ten million times. The caller holds the lock of the node's shard.
 */
#ifndef METACACHE_NODE_H
#define METACACHE_NODE_H

#include "metacache/acls.h"
#include "metacache/names.h"
#include "metacache/places.h"
#include "metacache/users.h"

/* What the NAS has let a user do. It need not be what ACCESS says: an owner may always read. */
enum deed {
	DEED_SEARCH = 1,
	DEED_LIST = 2,
	DEED_LIST_PLUS = 4,
	DEED_READ = 8,
	DEED_GET_ACL = 16,
};

/* What the NAS has said about one user and this version of the object. */
struct grant {
	uint32_t at; /* seconds; of the oldest part */
	unsigned user : 15;
	unsigned asked : 6, allowed : 6; /* ACCESS3_ bits */
	unsigned deeds : 5;
};

/* An answer that is about a file system, and not a version. */
struct fact {
	int64_t at;
	union {
		FSINFO3resok fsinfo;
		PATHCONF3resok pathconf;
	};
};

enum fact_kind {
	FACT_FSINFO,
	FACT_PATHCONF,
	FACT_KINDS,
};

struct extras {
	struct grant *grants;
	uint32_t grant_count;

	uint32_t misses;       /* LOOKUPs that a listing would have spared, since the last one */
	bool came_too_soon;    /* the last listing was read before its version had settled */
	int64_t watched_since; /* the checked_at for which another check has been asked */
	struct names *names;
	struct names *retired; /* outdated, for readers in the middle of it; see names.h */
	char *target;
	struct kept_acl *acl; /* a hold, if the node's `acl` is ACL_UNNUMBERED */
	struct fact *facts[FACT_KINDS];
};

struct node {
	struct table_link link;
	struct place *place; /* a directory's own, else that of its parent */
	struct extras *extras;
	int64_t checked_at; /* when the call that last brought the attributes was sent */
	int64_t seen_at;    /* when this version was first seen */
	int64_t stamped_by; /* when the NAS's clock is known to have reached its ctime */
	struct grant grant;

	union {
		uint64_t size;
		specdata3 rdev; /* of a device, whose size is 0 */
	};
	uint64_t used, fsid, fileid;
	nfstime3 atime, mtime, ctime;
	uint32_t mode, nlink, uid, gid;

	uint32_t used_at; /* seconds */
	unsigned volume : 6, type : 3, guest : 1, unchecked : 1;
	unsigned torn : 1;              /* it has names under different rules */
	unsigned acl : ACL_NUMBER_BITS; /* a hold; see spot_set_acl() */
	unsigned handle_size : 7;
	char handle[];
};

static inline nfs_fh3
node_handle(const struct node *node)
{
	return (nfs_fh3){ { node->handle_size, (char *)node->handle } };
}

static inline struct tenant
node_tenant(const struct node *node, struct room *room)
{
	return (struct tenant){ room, node->guest };
}

static inline bool
type_is_device(ftype3 type)
{
	return type == NF3BLK || type == NF3CHR;
}

fattr3 node_attributes(const struct node *node);
void node_set_attributes(struct node *node, const fattr3 *attributes);

/* The room of a bare node, and of a node with all that it has. */
size_t node_cost(size_t handle_size);
size_t node_bytes(const struct node *node);

/* Its ACL, or NULL. */
struct kept_acl *node_acl(const struct node *node, const struct acls *acls);

/* Makes them if need be. NULL for lack of room. */
struct extras *node_extras(struct node *node, struct room *room);

/* Returns the user's grant if it is no older than `life`, else one that says nothing. */
struct grant node_grant(const struct node *node, const struct users *users, uint16_t user,
			int64_t life, int64_t now);
void node_set_grant(struct node *node, struct room *room, struct grant grant);
bool grant_allows(struct grant grant, enum deed deed);

void node_set_target(struct node *node, struct room *room, const char *target);
void node_set_fact(struct node *node, struct room *room, enum fact_kind kind,
		   const struct fact *fact);

/* Grants and facts: what can change while the version does not. */
void node_forget_answers(struct node *node, struct room *room);

void node_forget_names(struct node *node, struct room *room, int64_t now);
void node_forget_retired(struct node *node, struct room *room);

/* All that belongs to the version. */
void node_forget_contents(struct node *node, struct room *room, int64_t now);

void node_free_extras(struct node *node, struct room *room);

#endif
