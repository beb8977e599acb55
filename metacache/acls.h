/*
 * What the NAS has answered to GETACL. Most objects have one of a few ACLs, so each is kept once,
 * and a node holds its number. Any thread.
 */
#ifndef METACACHE_ACLS_H
#define METACACHE_ACLS_H

#include <pthread.h>

#include "metacache/room.h"
#include "metacache/table.h"
#include "nfs/acl.h"
#include "nfs/rpc.h"

#define ACL_NUMBER_BITS 13
#define ACL_NUMBERS (1U << ACL_NUMBER_BITS)
#define NO_ACL 0

/* Stands for all ACLs that came while the numbers were taken. A node then holds a pointer. */
#define ACL_UNNUMBERED (ACL_NUMBERS - 1)

/* All that Linux's client can take. */
#define ACL_KEPT_MAX (2 * ACL_LIST_SIZE(1024))

struct acl {
	nfsstat3 status;        /* NFS3_OK, or NFS3ERR_NOTSUPP with empty lists */
	uint32_t mask;          /* the whole lists that it stands for; any other is empty */
	struct acl_lists lists; /* after acl_flip_owners() */
};

struct kept_acl {
	struct table_link link;
	uint64_t serial; /* no other has had it */
	uint32_t holds;
	uint16_t number;
	struct acl acl;
	char data[];
};

/* The slot of a number that is held may be read without the lock. */
struct acls {
	pthread_mutex_t lock;
	struct room *room;
	struct table table;
	uint64_t serial;
	unsigned hand, numbered;
	struct kept_acl *slots[ACL_NUMBERS];
};

/* That an export's NAS has no NFSACL, in the words of its RPC layer. */
struct acl_refusal {
	pthread_mutex_t lock;
	_Atomic int64_t at; /* or 0 */
	struct rpc_status status;
};

/* The rest must be zeros. */
void acls_init(struct acls *acls, struct room *room);
void acls_clear(struct acls *acls);

/* Returns a hold, or NULL if it is too long or there is no room. */
struct kept_acl *acls_add(struct acls *acls, const struct acl *acl);

/* Both accept NULL. */
struct kept_acl *acls_hold(struct acls *acls, struct kept_acl *kept);
void acls_release(struct acls *acls, struct kept_acl *kept);

/* Whether a mask asks for whole lists and nothing else, as Linux's do. No other is cached. */
bool acl_mask_is_whole(uint32_t mask);

/* Whether both can be true of one object at one time. */
bool acl_agrees(const struct acl *a, const struct acl *b);

void acl_refusal_set(struct acl_refusal *refusal, struct rpc_status status, int64_t at);

/* Returns when it was said, or 0. */
int64_t acl_refusal_get(struct acl_refusal *refusal, struct rpc_status *status);

#endif
