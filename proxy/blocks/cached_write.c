#include "proxy/blocks/cached_write.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/recent_writes.h"
#include "proxy/blocks/written_fetch.h"
#include "proxy/blocks/written_files.h"
#include "proxy/lib/memory.h"
#include "proxy/router/routing_view.h"

/* Delayed replies are looked at this often, as another worker's call may end their delay. */
static const struct timeval poll_interval = { 0, 1000 };

/* This bit keeps the in-flight key of a check apart from fill ids, which never have it. */
#define CHECK_KEY_BIT (UINT64_C(1) << 63)

struct cached_write_stage {
	struct stage stage;
	struct blocks_stage *owner;
	struct written_files *files;
	TAILQ_HEAD(cached_write_queue, cached_write) delayed;
	struct event *timer;
};

/* This is the stage's state for a mutation of a followed file. */
struct cached_write {
	TAILQ_ENTRY(cached_write) entry; /* in `delayed` */
	struct cached_write_stage *stage;
	struct request *request;
	struct written_call call;
	int64_t delayed_at;
};

/* The result is never 0. */
static uint64_t
hash_name(const struct cached_write_stage *stage, const diropargs3 *name)
{
	uint64_t dir = label_file_key(stage->owner->export, &name->dir);

	return XXH3_64bits_withSeed(name->name, strlen(name->name), dir) | 1;
}

static uint64_t
read_verifier(const writeverf3 verf)
{
	uint64_t verifier;

	memcpy(&verifier, verf, sizeof(verifier));
	return verifier;
}

static void
invalidate_key(const struct cached_write_stage *stage, uint64_t key)
{
	written_files_forget(stage->files, key);
	index_invalidate_file(stage->owner->shared->index, key, meta_now());
}

static void
invalidate_file(const struct cached_write_stage *stage, const nfs_fh3 *file)
{
	if (file->data.data_len > 0)
		invalidate_key(stage, label_file_key(stage->owner->export, file));
}

/* Drops the data of the file that a REMOVE has removed, or a RENAME has replaced. */
static void
invalidate_removed(const struct cached_write_stage *stage, const struct request *request)
{
	nfs_fh3 removed;

	if (request->mutation.name_handles == NULL || !request_succeeded(request))
		return;
	removed = handle_view(
		&request->mutation.name_handles[request->call.proc->change == CHANGE_RENAME]);
	invalidate_file(stage, &removed);
}

static void
follow_if_empty(const struct cached_write_stage *stage, const struct request *request,
		const nfs_fh3 *file, uint64_t name, post_op_attr *attributes)
{
	struct blocks_shared *shared = stage->owner->shared;
	const fattr3 *after =
		request_succeeded(request) ? reply_optional_attributes(attributes) : NULL;
	uint64_t key = label_file_key(stage->owner->export, file);

	if (after == NULL || after->size != 0)
		return;
	recent_writes_reset(shared->recent_writes, key);
	if (shared->keep_written == KEEP_WRITTEN_TRUST)
		written_files_follow(stage->files, key, file, name, after, clock_now());
}

/*
 * Handles the reply to a mutation of a file that is not followed. A new version would hide the old
 * data too, but some servers update the times late, and dropping it frees the room sooner.
 */
static void
on_plain_reply(struct request *request, void *context)
{
	const struct cached_write_stage *stage = context;
	const struct call *call = &request->call;
	struct reply_parts parts = reply_parts(&request->reply, call->proc);

	if (call->proc->change == CHANGE_OBJECT) {
		invalidate_file(stage, &call->args.handle);
		if (call->proc->id == NFS3_WRITE && request_succeeded(request) &&
		    stage->owner->shared->keep_written == KEEP_WRITTEN_FETCH)
			written_fetcher_note_write(stage->owner->written_fetcher, request);
		/* A fetch could undo the atime that a program has just set, as cp -p does. */
		if (call->proc->id == NFS3_SETATTR &&
		    call->args.setattr.new_attributes.atime.set_it == SET_TO_CLIENT_TIME)
			recent_writes_reset(
				stage->owner->shared->recent_writes,
				label_file_key(stage->owner->export, &call->args.handle));
		if (call->proc->id == NFS3_SETATTR && call->args.setattr.new_attributes.size.set_it)
			follow_if_empty(stage, request, &call->args.handle, 0, parts.after[0]);
	} else if (call->proc->id != NFS3_CREATE) {
		invalidate_removed(stage, request);
	} else if (request->outcome == OUTCOME_REPLIED && parts.child != NULL) {
		if (call_may_truncate_by_name(call))
			invalidate_file(stage, parts.child);
		follow_if_empty(stage, request, parts.child, hash_name(stage, &call->args.name),
				parts.child_attributes);
	}
	request_complete(request, request->outcome);
}

/* After an error or a new verifier, the NAS may have lost data without a change of version. */
static void
on_commit_reply(struct request *request, void *context)
{
	const struct cached_write_stage *stage = context;
	const COMMIT3resok *ok = &request->reply.results.commit.COMMIT3res_u.resok;
	uint64_t key = label_file_key(stage->owner->export, &request->call.args.handle);

	if (!request_succeeded(request) ||
	    !written_files_verifier_holds(stage->files, key, read_verifier(ok->verf)))
		invalidate_key(stage, key);
	request_complete(request, request->outcome);
}

static void
complete_and_free(struct cached_write *write, int64_t waited)
{
	struct request *request = write->request;

	written_files_release(write->stage->files, &write->call, waited);
	free(write);
	request_complete(request, request->outcome);
}

/*
 * Sends the replies whose delay is over. A later mutation of the file ends a delay early, and shows
 * that the writer was not waiting for that reply.
 */
static void
send_delayed(evutil_socket_t fd, short what, void *argument)
{
	struct cached_write_stage *stage = argument;
	struct cached_write_queue queue = TAILQ_HEAD_INITIALIZER(queue);
	struct cached_write *write;
	int64_t now = clock_now();

	(void)fd, (void)what;
	TAILQ_CONCAT(&queue, &stage->delayed, entry);
	while ((write = TAILQ_FIRST(&queue)) != NULL) {
		TAILQ_REMOVE(&queue, write, entry);
		if (written_files_was_overtaken(&write->call))
			complete_and_free(write, 0);
		else if (now - write->delayed_at >= WRITTEN_TICK)
			complete_and_free(write, MIN(now - write->delayed_at, 2 * WRITTEN_TICK));
		else
			TAILQ_INSERT_TAIL(&stage->delayed, write, entry);
	}
	if (!TAILQ_EMPTY(&stage->delayed))
		evtimer_add(stage->timer, &poll_interval);
}

static void
end_call(struct cached_write *write, struct written_reply reply)
{
	struct cached_write_stage *stage = write->stage;
	int64_t now = clock_now();
	enum written_verdict verdict = written_files_end(stage->files, &write->call, &reply, now);

	if (verdict == WRITTEN_GIVEN_UP)
		invalidate_key(stage, write->call.key);
	if (verdict != WRITTEN_DELAY) {
		complete_and_free(write, 0);
		return;
	}
	write->delayed_at = now;
	if (TAILQ_EMPTY(&stage->delayed))
		evtimer_add(stage->timer, &poll_interval);
	TAILQ_INSERT_TAIL(&stage->delayed, write, entry);
}

static void
store_data(const struct cached_write *write, const struct file_view *view)
{
	struct blocks_stage *owner = write->stage->owner;
	const struct call *call = &write->request->call;
	const WRITE3args *args = &call->args.write;
	struct cache_range file = { .file = write->call.key, .version = write->call.version };
	struct fill_spec spec = { .label = label_from_view(owner->shared->labels, owner->export,
							   view),
				  .reason = FILL_WRITTEN,
				  .fill_id = block_fill_register(owner, 0) };
	uint64_t end = args->offset + args->count;

	for (uint64_t offset = args->offset; offset < end; offset = range_end(spec.range)) {
		struct fill_data data = { .buffer = call->record,
					  .data = args->data.data_val + (offset - args->offset) };
		struct fill_reservation reservation;

		spec.range = range_in_block(file, offset, end);
		data.size = spec.range.size;
		if (admit_reserve(owner->shared->index, &spec, msec32_now(), &reservation) ==
			    RESERVE_OK &&
		    admit_data(owner->shared, &reservation, data, EVICT_NOTHING))
			counter_add(&owner->counters->kept_written_bytes, data.size);
	}
	inflight_end(owner->shared->inflight, spec.fill_id);
}

static void
send_getattr(struct cached_write *write, request_callback *done)
{
	struct request *getattr = request_child(write->request, NFS3_GETATTR);

	getattr->call.args.handle = handle_view(&write->call.handle);
	getattr->bypass_cache = true;
	request_submit(getattr, write->stage->stage.next, done, write);
}

static const fattr3 *
attributes_in(struct request *getattr)
{
	return request_succeeded(getattr) ? reply_attributes(&getattr->reply, getattr->call.proc)
					  : NULL;
}

static void
on_attributes_after(struct request *getattr, void *write)
{
	const fattr3 *after = attributes_in(getattr);

	end_call(write, (struct written_reply){ .succeeded = after != NULL, .after = after });
	request_free(getattr);
}

/*
 * Returns false if the NAS is known to show a change late. Linux's nfsd and NFS-Ganesha state a
 * `time_delta` of one second, whatever their resolution.
 */
static bool
times_are_evidence(const struct blocks_stage *owner)
{
	int64_t time_delta = nas_clock_time_delta(owner->export->clock);

	return !owner->routing->incoherent && (time_delta <= WRITTEN_TICK || time_delta == SECOND);
}

/* Extracts the file's attributes, except from a SETACL, where NFS-Ganesha's are incomplete. */
static struct written_reply
parse_reply(struct request *request)
{
	const struct call *call = &request->call;
	const WRITE3resok *ok = &request->reply.results.write.WRITE3res_u.resok;
	struct reply_parts parts = reply_parts(&request->reply, call->proc);
	struct written_reply reply = { .succeeded = request_succeeded(request) &&
						    !request->mutation.in_doubt };

	if (!reply.succeeded || call->proc->id == NFS3_RENAME || call->proc->id == PROC_SETACL)
		return reply;
	if (parts.before[0] != NULL && parts.before[0]->attributes_follow)
		reply.before = &parts.before[0]->pre_op_attr_u.attributes;
	reply.after = reply_optional_attributes(parts.after[0]);
	if (call->proc->id == NFS3_WRITE) {
		reply.succeeded = ok->count == call->args.write.count;
		reply.verifier = read_verifier(ok->verf);
	}
	return reply;
}

static void
on_reply(struct request *request, void *context)
{
	struct cached_write *write = context;
	const struct blocks_stage *owner = write->stage->owner;
	struct written_reply reply = parse_reply(request);
	nfs_fh3 handle = handle_view(&write->call.handle);
	struct file_view view;

	invalidate_removed(write->stage, request);
	if (reply.succeeded && written_files_wants_data(write->stage->files, &write->call)) {
		metacache_view(owner->meta_export, &handle, NULL, meta_now(), &view);
		if (!view.known || !view.cacheable || !times_are_evidence(owner)) {
			reply.succeeded = false;
		} else if (request->call.proc->id == NFS3_WRITE) {
			store_data(write, &view);
		} else if (reply.after == NULL) {
			send_getattr(write, on_attributes_after);
			return;
		}
	}
	end_call(write, reply);
}

static void
send_unless_stopped(struct request *request, void *context)
{
	struct cached_write *write = context;

	if (request->outcome == OUTCOME_STOPPED)
		end_call(write, (struct written_reply){ .succeeded = false });
	else
		request_submit(request, write->stage->stage.next, on_reply, write);
}

static uint64_t
check_key(const struct cached_write *write)
{
	return write->call.version | CHECK_KEY_BIT;
}

static void
on_attributes_before(struct request *getattr, void *context)
{
	struct cached_write *write = context;

	written_files_check(write->stage->files, &write->call, attributes_in(getattr), clock_now());
	inflight_end(write->stage->owner->shared->inflight, check_key(write));
	write->request->outcome = getattr->outcome;
	request_free(getattr);
	send_unless_stopped(write->request, write);
}

/* The first call of a burst sends the GETATTR, and the others wait for it. */
static void
check_and_send(struct cached_write *write)
{
	struct cached_write_stage *stage = write->stage;

	if (written_files_needs_check(stage->files, &write->call)) {
		if (waitq_wait_or_begin(stage->owner->waitq, check_key(write), write->request,
					send_unless_stopped, write))
			return;
		/* Another worker's check may have ended just before. */
		if (written_files_needs_check(stage->files, &write->call)) {
			send_getattr(write, on_attributes_before);
			return;
		}
		inflight_end(stage->owner->shared->inflight, check_key(write));
	}
	request_submit(write->request, stage->stage.next, on_reply, write);
}

/* Takes over the request and returns true if it changes a followed file. */
static bool
start_if_followed(struct cached_write_stage *stage, struct request *request)
{
	const struct call *call = &request->call;
	struct cached_write *write = NEW(struct cached_write);

	write->stage = stage;
	write->request = request;
	write->call.call = call;
	if (call->proc->id == NFS3_RENAME) {
		write->call.from = hash_name(stage, &call->args.rename.from);
		write->call.to = hash_name(stage, &call->args.rename.to);
	} else {
		write->call.key = label_file_key(stage->owner->export, &call->args.handle);
	}
	if (!written_files_begin(stage->files, &write->call, clock_now())) {
		free(write);
		return false;
	}
	if (!TAILQ_EMPTY(&stage->delayed))
		event_active(stage->timer, EV_TIMEOUT, 0);
	check_and_send(write);
	return true;
}

static void
submit(struct stage *base, struct request *request)
{
	struct cached_write_stage *stage = CONTAINER_OF(base, struct cached_write_stage, stage);
	const struct proc *proc = request->call.proc;

	if (proc->id == NFS3_COMMIT) {
		request_submit(request, base->next, on_commit_reply, stage);
		return;
	}
	if (proc->id != NFS3_RMDIR)
		request_want_name_handles(request);
	if (proc->change == CHANGE_CREATE || proc->change == CHANGE_REMOVE ||
	    !start_if_followed(stage, request))
		request_submit(request, base->next, on_plain_reply, stage);
}

/* After a shortened delay, another host's write could get the same ctime, so drop the data. */
static void
destroy(struct stage *base)
{
	struct cached_write_stage *stage = CONTAINER_OF(base, struct cached_write_stage, stage);
	struct cached_write *write, *next;

	for (write = TAILQ_FIRST(&stage->delayed); write != NULL; write = next) {
		next = TAILQ_NEXT(write, entry);
		invalidate_key(stage, write->call.key);
		complete_and_free(write, 0);
	}
	event_free(stage->timer);
	free(stage);
}

struct stage *
cached_write_stage_new(struct blocks_stage *owner, struct event_base *base)
{
	struct cached_write_stage *stage = NEW(struct cached_write_stage);

	stage->stage =
		(struct stage){ .submit = submit, .destroy = destroy, .next = owner->stage.next };
	stage->owner = owner;
	stage->files = owner->shared->written_files;
	stage->timer = must(evtimer_new(base, send_delayed, stage));
	TAILQ_INIT(&stage->delayed);
	return &stage->stage;
}
