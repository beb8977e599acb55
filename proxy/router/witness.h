/*
 * Decides from the history which node a call should ask, whether a reply may be older than what
 * this host has seen, and what to do about one that is. The *witness* of an object or a name is the
 * node that has shown its newest state. Pure.
 */
#ifndef PROXY_ROUTER_WITNESS_H
#define PROXY_ROUTER_WITNESS_H

#include "nfs/reply.h"
#include "proxy/router/history.h"

/* What was known when a call was sent. */
struct history_snapshot {
	struct object_history object; /* of witness_subject() */
	struct name_history names[2]; /* of call_name() */
	bool incoherent;              /* the nodes have been found to disagree */
	int64_t time;
};

/* The object that a call depends on: that of its first handle, but the directory of a LINK. */
unsigned witness_subject(const struct call *call);

/* What the reply shows of that object, or NULL. */
const fattr3 *witness_subject_attributes(const struct call *call, struct reply *reply);

/* The node that the call should ask though nothing is in doubt yet, or 0. */
uint64_t witness_preferred_node(const struct history_snapshot *known, const struct call *call);

/*
 * Whether the witness of a RENAME's source may take the target for a link to the same file. It
 * would then report success and do nothing.
 */
bool witness_rename_needs_lookup(const struct history_snapshot *known, const struct call *call);

/*
 * The rest is for the replies of calls that have changed nothing. These two say whether the reply
 * disagrees with what is known of the subject, and with the call's first name as we left it.
 */
bool witness_contradicts_object(const struct history_snapshot *known, const struct call *call,
				struct reply *reply);
bool witness_contradicts_name(const struct history_snapshot *known, const struct call *call,
			      struct reply *reply);

/* Whether what the call asks for may be as old as the subject's attributes in its reply. */
bool witness_result_depends_on_object(const struct history_snapshot *known, const struct call *call,
				      const struct reply *reply);

enum stale_action {
	STALE_ACCEPT,      /* a coherent NAS may have given this reply */
	STALE_STRIP,       /* pass it on without the subject's attributes */
	STALE_USE_HISTORY, /* answer the GETATTR or LOOKUP from what is known */
	STALE_WAIT,        /* for the witness, or for the other node's cache to expire */
};

/* For a reply that contradicts what is known while the witness is out of reach. */
enum stale_action witness_fallback_action(const struct history_snapshot *known,
					  const struct call *call, struct reply *reply,
					  int64_t now);

#endif
