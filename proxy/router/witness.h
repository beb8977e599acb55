/*
 * The *witness* of an object or a name is the node that has shown its newest state. From a snapshot
 * of the history, this module decides which calls must go to the witness, whether a reply
 * contradicts the witness, and what to do if the witness is down. doc/routing.md has the rules.
 *
 * These functions keep no state, so any thread may call them.
 */
#ifndef PROXY_ROUTER_WITNESS_H
#define PROXY_ROUTER_WITNESS_H

#include "nfs/reply.h"
#include "proxy/router/history.h"

/* This is what the history held when a call was sent. */
struct history_snapshot {
	struct object_history object; /* for witness_subject() */
	struct name_history names[2]; /* for call_name() */
	bool incoherent;              /* the nodes were known to disagree */
	int64_t time;
};

/*
 * The *subject* of a call is the object that its result depends on. This returns the index of its
 * handle, which is 1 for the directory of a LINK and otherwise 0.
 */
unsigned witness_subject(const struct call *call);

/* Returns the subject's attributes in `reply`, or NULL. */
const fattr3 *witness_subject_attributes(const struct call *call, struct reply *reply);

/* Returns the key of the node that `call` should be sent to first, or 0 if any node will do. */
uint64_t witness_preferred_node(const struct history_snapshot *known, const struct call *call);

/*
 * Returns whether the witness of a RENAME's source may believe that the target is a hard link to
 * the same file. That node would report success and do nothing.
 */
bool witness_rename_needs_lookup(const struct history_snapshot *known, const struct call *call);

/*
 * The remaining functions are for replies to calls that changed nothing. These two return whether
 * `reply` contradicts the history of the subject, and that of the call's first name.
 */
bool witness_contradicts_object(const struct history_snapshot *known, const struct call *call,
				struct reply *reply);
bool witness_contradicts_name(const struct history_snapshot *known, const struct call *call,
			      struct reply *reply);

/* Returns whether the call's result may be stale if the subject's attributes are. */
bool witness_result_depends_on_object(const struct history_snapshot *known, const struct call *call,
				      const struct reply *reply);

enum stale_action {
	STALE_ACCEPT,      /* a coherent NAS may have given this reply */
	STALE_STRIP,       /* pass it on without the subject's attributes */
	STALE_USE_HISTORY, /* answer the GETATTR or LOOKUP from the history */
	STALE_WAIT,        /* wait for the witness, or for the other node's cache to expire */
};

/* Decides what to do with a reply that contradicts the history while the witness is unreachable. */
enum stale_action witness_fallback_action(const struct history_snapshot *known,
					  const struct call *call, struct reply *reply,
					  int64_t now);

#endif
