/*
 * What the NAS's state says about a mutation whose reply was lost. doc/failover.md has the same as
 * a table. Pure.
 */
#ifndef PROXY_FENCE_EVIDENCE_H
#define PROXY_FENCE_EVIDENCE_H

#include "nfs/handle.h"
#include "nfs/reply.h"

/* What a LOOKUP found under a name. Part of the journal's format. */
struct name_lookup {
	uint32_t status;
	uint32_t has_attributes;
	uint64_t fileid;
	nfstime3 atime, mtime;
	struct handle handle;
};

/* What is known from before the first attempt. Part of the journal's format. */
struct mutation_pre_state {
	struct name_lookup before; /* under the call's first name, if evidence_needs_pre_state() */
	nfstime3 atime_mark;       /* given to the new object as its atime; else zero */
};

enum evidence {
	EVIDENCE_DONE,
	EVIDENCE_NOT_DONE,
	EVIDENCE_NO_SOURCE, /* there is nothing to act on that the call can have meant */
	EVIDENCE_UNCLEAR,
};

struct name_lookup evidence_parse_lookup(struct reply *lookup);

/* REMOVE, RMDIR and RENAME: sent again blindly, they could hit what has taken the name since. */
bool evidence_needed_before_retry(const struct proc *proc);

bool evidence_needs_pre_state(const struct proc *proc);

/* The attributes that a creation gives its object, unless it is EXCLUSIVE or UNCHECKED; or NULL. */
sattr3 *evidence_create_attributes(struct call *call);

/* The same, if the creation can be marked through them. */
sattr3 *evidence_markable_attributes(struct call *call);

/* `now` has what is under the call's names: both for RENAME, else one. */
enum evidence evidence_from_names(const struct call *call,
				  const struct mutation_pre_state *pre_state,
				  const struct name_lookup after[2]);

/* For a guarded SETATTR whose retry was refused: whether the file is as it asked. */
bool evidence_attributes_match(const sattr3 *wanted, const fattr3 *found);

#endif
