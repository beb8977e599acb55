#include "proxy/router/abandoned.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/link/patience.h"

#define EXAM_INTERVAL (100 * MILLISECOND)

void
abandoned_init(struct abandoned_copies *copies, struct fences *fences, const struct linkset *links)
{
	*copies = (struct abandoned_copies){ .fences = fences, .links = links };
	TAILQ_INIT(&copies->list);
}

void
abandoned_add(struct abandoned_copies *copies, struct abandoned_copy *copy,
	      struct mutation_record *record, int64_t now)
{
	const struct call *call = copy->exchange->call;

	copy->fence = fences_raise(copies->fences, record, call, now);
	copy->prompt_time = 0;
	copy->call = NULL;
	if (call->proc->id != NFS3_WRITE) {
		copy->call = NEW(struct call);
		copy->call->proc = call->proc;
	}
	copy->exchange->call = copy->call;
	copy->mutation->abandoned++;
	copy->mutation->last_node = copy->link->node;
	copy->mutation->open++;
	copy->mutation->node_stalled = copy->link->unresponsive_since != 0;
	TAILQ_INSERT_TAIL(&copies->list, copy, entry);
}

static void
take_late_reply(struct abandoned_copies *copies, struct abandoned_copy *copy, struct reply *reply)
{
	struct mutation_copies *mutation = copy->mutation;
	bool succeeded = reply_status(reply) == NFS3_OK;
	const nfs_fh3 *made = succeeded ? reply_parts(reply, copy->call->proc).child : NULL;

	mutation->late_replies++;
	mutation->succeeded_late |= succeeded;
	if (made != NULL)
		handle_set(&mutation->made_late, made);
	fences_note_reply(copies->fences, copy->fence, succeeded, made);
	reply_clear(reply);
}

void
abandoned_end(struct abandoned_copies *copies, struct abandoned_copy *copy,
	      enum request_outcome request_outcome, struct reply *reply, int64_t now)
{
	if (request_outcome != OUTCOME_REPLIED)
		fences_connection_closed(copies->fences, copy->fence, copy->exchange->tcp_acked,
					 now);
	else if (reply != NULL)
		take_late_reply(copies, copy, reply);
	else
		fences_note_reply(copies->fences, copy->fence, true, NULL);
	TAILQ_REMOVE(&copies->list, copy, entry);
	free(copy->call);
	copy->mutation->open--;
	copy->mutation->ended(copy->mutation);
}

const struct abandoned_copy *
abandoned_find_in_use(const struct abandoned_copies *copies, const struct request *request)
{
	const struct abandoned_copy *copy;

	if (request->copies == NULL || request->copies->open == 0)
		return NULL;
	TAILQ_FOREACH(copy, &copies->list, entry)
		if (copy->mutation == request->copies && copy->exchange->xid == request->xid &&
		    !nas_conn_retired(copy->channel) && copy->link->use >= LINK_USE_LAST_RESORT &&
		    copy->link->unresponsive_since == 0)
			break;
	return copy;
}

static bool
holds_creation_but_no_removal(const struct abandoned_copies *copies, const struct nas_conn *channel)
{
	const struct abandoned_copy *copy;
	bool found = false;

	TAILQ_FOREACH(copy, &copies->list, entry) {
		if (copy->channel != channel || copy->call == NULL)
			continue;
		if (copy->mutation->subject.footprint.removed_name != 0)
			return false;
		found |= proc_creates(copy->call->proc);
	}
	return found;
}

/*
 * Over a link that is cut, TCP would deliver the copies whenever it is mended, and they could then
 * undo what another host has done. So that connection is reset. One with a creation is kept for as
 * long as packets live, as only its reply can tell if it has made a name anew after a RENAME.
 * That is not worth the risk of a late removal.
 */
static bool
is_cut(const struct abandoned_copies *copies, const struct nas_conn *channel, int64_t now)
{
	int64_t quiet = now - nas_conn_active_at(channel);
	struct tcp_stats tcp = nas_conn_tcp_stats(channel);

	return quiet >= copies->links->timeout && (tcp.unacknowledged || tcp.probes_lost) &&
	       (quiet >= copies->links->timeout + MAX_SEGMENT_LIFETIME ||
		!holds_creation_but_no_removal(copies, channel));
}

/*
 * Returns a connection to reset, or NULL. A node that has answered its probes for as long as any
 * call may take, and not the copy, has dropped it. The copies of a connection are mostly
 * neighbours.
 */
static struct nas_conn *
find_connection_to_reset(struct abandoned_copies *copies, bool examining, int64_t now)
{
	const struct nas_conn *examined = NULL;
	struct abandoned_copy *copy;

	TAILQ_FOREACH(copy, &copies->list, entry) {
		if (fences_wants_reset(copies->fences, copy->fence, now))
			return copy->channel;
		if (!examining || copy->channel == examined || !nas_conn_retired(copy->channel))
			continue;
		if (copy->prompt_time >= MAX_RETRANS_TIMEOUT || is_cut(copies, copy->channel, now))
			return copy->channel;
		examined = copy->channel;
	}
	return NULL;
}

void
abandoned_tick(struct abandoned_copies *copies, int64_t now)
{
	bool examining = now - copies->examined_at >= EXAM_INTERVAL;
	struct abandoned_copy *copy;
	struct nas_conn *channel;

	if (examining) {
		TAILQ_FOREACH(copy, &copies->list, entry)
			if (copy->link->prompt)
				copy->prompt_time += MIN(now - copies->examined_at, SECOND);
		copies->examined_at = now;
	}
	while ((channel = find_connection_to_reset(copies, examining, now)) != NULL)
		nas_conn_abort(channel, "it holds a call that is no longer waited for");
}

void
abandoned_clear(struct abandoned_copies *copies)
{
	while (!TAILQ_EMPTY(&copies->list))
		nas_conn_close(TAILQ_FIRST(&copies->list)->channel);
}
