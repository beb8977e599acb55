/*
 * What the NAS's state says about a mutation whose reply was lost. doc/failover.md has the same as
 * a table. Pure.
 */
#ifndef PROXY_ROUTER_EVIDENCE_H
#define PROXY_ROUTER_EVIDENCE_H

#include "nfs/handle.h"
#include "nfs/reply.h"

/* What a LOOKUP found under a name. Part of the journal's format. */
struct sighting {
	uint32_t status;
	uint32_t has_attributes;
	uint64_t fileid;
	nfstime3 atime, mtime;
	struct handle handle;
};

/* What is known from before the first attempt. Part of the journal's format. */
struct precedent {
	struct sighting before; /* under the call's first name, if evidence_needs_precedent() */
	nfstime3 mark;          /* given to the new object as its atime; else zero */
};

enum evidence {
	EVIDENCE_DONE,
	EVIDENCE_NOT_DONE,
	EVIDENCE_NO_SOURCE, /* there is nothing to act on that the call can have meant */
	EVIDENCE_UNCLEAR,
};

struct sighting sighting_of(struct reply *lookup);

/* REMOVE, RMDIR and RENAME: sent again blindly, they could hit what has taken the name since. */
bool evidence_comes_first(const struct proc *proc);

bool evidence_needs_precedent(const struct proc *proc);

/* The attributes that a creation gives its object, unless it is EXCLUSIVE or UNCHECKED; or NULL. */
sattr3 *evidence_attributes(struct call *call);

/* The same, if the creation can be marked through them. */
sattr3 *evidence_markable(struct call *call);

/* `now` has what is under the call's names: both for RENAME, else one. */
enum evidence evidence_of_names(const struct call *call, const struct precedent *precedent,
				const struct sighting now[2]);

/* For a guarded SETATTR whose retry was refused: whether the file is as it asked. */
bool evidence_of_attributes(const sattr3 *wanted, const fattr3 *found);

#endif
