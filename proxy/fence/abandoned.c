#include "proxy/fence/abandoned.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"
#include "proxy/link/conn_health.h"

/* Reading TCP's state takes a system call, so it is not done on every tick. */
#define SCAN_INTERVAL (100 * MILLISECOND)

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
	const struct call *call = copy->task->call;

	copy->fence = fences_add(copies->fences, record, call, now);
	copy->responsive_time = 0;
	copy->call = NULL;
	if (call->proc->id != NFS3_WRITE) {
		copy->call = NEW(struct call);
		copy->call->proc = call->proc;
	}
	copy->task->call = copy->call;
	copy->mutation->abandoned_count++;
	copy->mutation->last_node = copy->link->node;
	copy->mutation->open_count++;
	copy->mutation->node_stalled = copy->link->unresponsive_since != 0;
	TAILQ_INSERT_TAIL(&copies->list, copy, entry);
}

static void
handle_late_reply(struct abandoned_copies *copies, struct abandoned_copy *copy, struct reply *reply)
{
	struct mutation_copies *mutation = copy->mutation;
	bool succeeded = reply_status(reply) == NFS3_OK;
	const nfs_fh3 *new_handle = succeeded ? reply_parts(reply, copy->call->proc).child : NULL;

	mutation->late_replies++;
	mutation->succeeded_late |= succeeded;
	if (new_handle != NULL)
		handle_set(&mutation->late_handle, new_handle);
	fences_handle_reply(copies->fences, copy->fence, succeeded, new_handle);
	reply_clear(reply);
}

void
abandoned_end(struct abandoned_copies *copies, struct abandoned_copy *copy,
	      enum request_outcome outcome, struct reply *reply, int64_t now)
{
	if (outcome != OUTCOME_REPLIED)
		fences_connection_closed(copies->fences, copy->fence, copy->task->tcp_acked, now);
	else if (reply != NULL)
		handle_late_reply(copies, copy, reply);
	else
		fences_handle_reply(copies->fences, copy->fence, true, NULL);
	TAILQ_REMOVE(&copies->list, copy, entry);
	free(copy->call);
	copy->mutation->open_count--;
	copy->mutation->on_copy_ended(copy->mutation);
}

const struct abandoned_copy *
abandoned_find_on_live_conn(const struct abandoned_copies *copies, const struct request *request)
{
	const struct abandoned_copy *copy;

	if (request->mutation.copies == NULL || request->mutation.copies->open_count == 0)
		return NULL;
	TAILQ_FOREACH(copy, &copies->list, entry)
		if (copy->mutation == request->mutation.copies && copy->task->xid == request->xid &&
		    !nas_conn_retired(copy->conn) && copy->link->use >= LINK_USE_LAST_RESORT &&
		    copy->link->unresponsive_since == 0)
			break;
	return copy;
}

static bool
holds_creation_but_no_removal(const struct abandoned_copies *copies, const struct nas_conn *conn)
{
	const struct abandoned_copy *copy;
	bool found = false;

	TAILQ_FOREACH(copy, &copies->list, entry) {
		if (copy->conn != conn || copy->call == NULL)
			continue;
		if (copy->mutation->subject.footprint.removed_name != 0)
			return false;
		found |= proc_creates(copy->call->proc);
	}
	return found;
}

/*
 * Returns whether `conn` must be reset because TCP gets no acknowledgements. Otherwise TCP would
 * deliver the abandoned copies whenever the link is repaired, and they could undo what another host
 * has done since.
 *
 * A connection with a creation is kept for another MAX_SEGMENT_LIFETIME, because only the reply can
 * show for certain that the creation made its name again after a RENAME. If the connection also
 * holds a removal, that is not worth the risk.
 */
static bool
is_link_cut(const struct abandoned_copies *copies, const struct nas_conn *conn, int64_t now)
{
	int64_t idle_time = now - nas_conn_active_at(conn);
	struct tcp_stats tcp = nas_conn_tcp_stats(conn);

	return idle_time >= copies->links->timeout && (tcp.unacknowledged || tcp.probes_lost) &&
	       (idle_time >= copies->links->timeout + MAX_SEGMENT_LIFETIME ||
		!holds_creation_but_no_removal(copies, conn));
}

/*
 * Returns a connection to reset, or NULL. A node that has answered probes for MAX_RETRANS_TIMEOUT,
 * but not the copy, is assumed to have dropped the copy. Copies on one connection are usually
 * adjacent in the list, so `last_scanned` avoids most repeated checks.
 */
static struct nas_conn *
find_connection_to_reset(struct abandoned_copies *copies, bool scanning, int64_t now)
{
	const struct nas_conn *last_scanned = NULL;
	struct abandoned_copy *copy;

	TAILQ_FOREACH(copy, &copies->list, entry) {
		if (fences_needs_reset(copies->fences, copy->fence, now))
			return copy->conn;
		if (!scanning || copy->conn == last_scanned || !nas_conn_retired(copy->conn))
			continue;
		if (copy->responsive_time >= MAX_RETRANS_TIMEOUT ||
		    is_link_cut(copies, copy->conn, now))
			return copy->conn;
		last_scanned = copy->conn;
	}
	return NULL;
}

void
abandoned_tick(struct abandoned_copies *copies, int64_t now)
{
	bool scanning = now - copies->scanned_at >= SCAN_INTERVAL;
	struct abandoned_copy *copy;
	struct nas_conn *conn;

	if (scanning) {
		TAILQ_FOREACH(copy, &copies->list, entry)
			if (copy->link->prompt)
				copy->responsive_time += MIN(now - copies->scanned_at, SECOND);
		copies->scanned_at = now;
	}
	while ((conn = find_connection_to_reset(copies, scanning, now)) != NULL)
		nas_conn_abort(conn, "reset a connection that held an abandoned mutation");
}

void
abandoned_clear(struct abandoned_copies *copies)
{
	while (!TAILQ_EMPTY(&copies->list))
		nas_conn_close(TAILQ_FIRST(&copies->list)->conn);
}
