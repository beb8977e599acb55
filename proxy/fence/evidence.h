/*
 * Decides from the NAS's state whether a mutation ran although its reply was lost.
 *
 * Before the first attempt, the replay stage notes what the mutation's name leads to, from
 * known_names.h or a LOOKUP, or gives the new object a unique atime, the *atime mark*. After a lost
 * reply it looks the names up, and this module compares the two. doc/failover.md has the rules as a
 * table.
 *
 * These functions keep no state, so any thread may call them.
 */
#ifndef PROXY_FENCE_EVIDENCE_H
#define PROXY_FENCE_EVIDENCE_H

#include "nfs/handle.h"
#include "nfs/reply.h"

/* This is the result of a LOOKUP. It is part of the journal's format. */
struct name_lookup {
	uint32_t status;
	uint32_t has_attributes;
	uint64_t fileid;
	nfstime3 atime, mtime;
	struct handle handle;
};

/* This is recorded before a mutation's first attempt. It is part of the journal's format. */
struct mutation_pre_state {
	struct name_lookup before; /* of the first name, if evidence_needs_pre_state() */
	union {
		/* For a creation, this is the atime given to the new object, or zero. */
		nfstime3 atime_mark;

		/* For other calls, it is the directory's ctime if `before` is a known name. */
		nfstime3 dir_ctime;
	};
};

enum evidence {
	EVIDENCE_DONE,
	EVIDENCE_NOT_DONE,
	EVIDENCE_NO_SOURCE, /* the object that the call meant to remove or rename is not there */
	EVIDENCE_UNCLEAR,
};

struct name_lookup evidence_parse_lookup(struct reply *lookup);

/*
 * Returns true for REMOVE, RMDIR and RENAME. Without a check, their retry could hit another object
 * that has taken the name since.
 */
bool evidence_needed_before_retry(const struct proc *proc);

/* Returns whether the state of the first name must be noted before the first attempt. */
bool evidence_needs_pre_state(const struct proc *proc);

/*
 * Returns the attributes that `call` gives to a new object. Returns NULL if it creates nothing, or
 * is an EXCLUSIVE or UNCHECKED CREATE.
 */
sattr3 *evidence_create_attributes(struct call *call);

/*
 * Like evidence_create_attributes(), but also returns NULL if the caller has chosen an atime, which
 * the atime mark must not replace.
 */
sattr3 *evidence_markable_attributes(struct call *call);

/*
 * A known name can be out of date if another host changed it in the same tick of the NAS's clock as
 * the directory's last change. `lookup` is a fresh LOOKUP of the call's first name. If it shows an
 * object that has had the name since before the call was sent, this puts that into `pre_state`.
 */
void evidence_correct_pre_state(const struct proc *proc, struct mutation_pre_state *pre_state,
				struct reply *lookup);

/* `after` holds fresh LOOKUPs of the call's names: source and target for RENAME, otherwise one. */
enum evidence evidence_from_names(const struct call *call,
				  const struct mutation_pre_state *pre_state,
				  const struct name_lookup after[2]);

/*
 * Returns whether the file has all the attributes in `wanted`, and at least one could be compared.
 * This is the evidence for a guarded SETATTR whose retry got NFS3ERR_NOT_SYNC.
 */
bool evidence_attributes_match(const sattr3 *wanted, const fattr3 *found);

#endif
