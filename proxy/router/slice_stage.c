#include "proxy/router/slice_stage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/version.h"
#include "proxy/core/short_read.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* A slice for an idle link has about this size or more, so the call must have twice this size. */
#define MIN_SLICE_SIZE 65536U
#define SLICE_ALIGNMENT 4096U

/* If the NAS's limit would need more slices than about this many, each takes several calls. */
#define MAX_SLICES 64

/*
 * The peak number of calls is remembered for this long. Calls that come in bursts leave the links
 * idle in between, but fill them without slices.
 */
#define PEAK_WINDOW (200 * MILLISECOND)

struct slice_stage {
	struct stage stage;
	const struct export *export;
	struct link_selector *selector;
	struct slice_concurrency *concurrency; /* for READs and for WRITEs */

	/* The last append ended here. A WRITE that continues it needs no GETATTR. */
	uint64_t appended_file, appended_end;
};

struct slice {
	struct request *request;
	struct sliced_io *io;
	uint32_t start, size, done; /* in bytes; `start` is relative to the call's offset */
	bool eof;
};

/* `pending` counts the unfinished slices of `request`, plus one while they are being sent. */
struct sliced_io {
	struct slice_stage *stage;
	struct request *request;
	unsigned count, pending;
	bool stopped;

	struct buffer *data;       /* collects a READ's data; NULL for a WRITE */
	bool mixed_versions;       /* the file changed between slices */
	post_op_attr newest;       /* the newest attributes so far */
	bool newest_is_incomplete; /* `newest` may not reflect all slices */
	stable_how committed;
	uint64_t verifier;
	unsigned reply_count;

	struct slice slices[];
};

static struct slice_concurrency *
concurrency_of(const struct slice_stage *stage, const struct request *request)
{
	return &stage->concurrency[request->call.proc->id == NFS3_WRITE];
}

static uint64_t
offset_of(const struct call *call)
{
	return call->proc->id == NFS3_READ ? call->args.read.offset : call->args.write.offset;
}

/* Returns the size of the largest call that may carry a part of `request`. */
static uint32_t
max_call_size(const struct request *request)
{
	return request->max_transfer != 0 ? request->max_transfer : WIRE_MAX_DATA;
}

static bool
exceeds_limit(const struct request *request)
{
	return call_payload_size(&request->call) > max_call_size(request);
}

static void
on_request_done(struct request *request, void *stage)
{
	concurrency_of(stage, request)->calls--;
	request_complete(request, request->outcome);
}

/*
 * The reply with the latest ctime need not have the largest size. If no reply has both, or one has
 * no attributes, the joined WRITE reply gets none.
 */
static void
merge_attributes(struct sliced_io *io, const fattr3 *attributes)
{
	const fattr3 *newest = reply_optional_attributes(&io->newest);
	int order = attributes != NULL && newest != NULL
			    ? nfstime_compare(attributes->ctime, newest->ctime)
			    : 0;

	io->mixed_versions |= io->reply_count > 0 && (attributes == NULL || newest == NULL
							      ? attributes != newest
							      : !version_equal(attributes, newest));
	if (attributes != NULL &&
	    (newest == NULL || (order >= 0 && attributes->size >= newest->size)))
		io->newest = (post_op_attr){ TRUE, { *attributes } };
	else if (attributes == NULL || order > 0 || attributes->size > newest->size)
		io->newest_is_incomplete = true;
}

/*
 * Copies the slice's data into the joined buffer. The reply is freed at once, because `buffers` was
 * charged for only one copy of the data.
 */
static void
handle_read_reply(struct slice *slice)
{
	const READ3resok *ok = &slice->request->reply.results.read.READ3res_u.resok;
	const struct sliced_io *io = slice->io;

	slice->eof = ok->eof;
	short_read_collect(slice->request, io->data->data, io->request->call.args.read.offset);
}

/* Leaves out the first `skip` bytes of a WRITE, and keeps the next `count`. */
static void
narrow_write(WRITE3args *args, uint32_t skip, uint32_t count)
{
	args->offset += skip;
	args->data.data_val += skip;
	args->count = args->data.data_len = count;
}

/*
 * The export's verifier counts up, and the joined reply gets the oldest. The client then resends
 * the data if any slice may have been lost.
 */
static void
handle_write_reply(struct slice *slice)
{
	const WRITE3resok *ok = &slice->request->reply.results.write.WRITE3res_u.resok;
	struct sliced_io *io = slice->io;
	uint64_t verifier;

	memcpy(&verifier, ok->verf, sizeof(verifier));
	if (io->reply_count == 0 || (int64_t)(verifier - io->verifier) < 0)
		io->verifier = verifier;
	io->committed = MIN(io->committed, ok->committed);
}

/* Returns the number of bytes before the first gap, and sets *last to the slice where they end. */
static uint32_t
contiguous_bytes(const struct sliced_io *io, const struct slice **last)
{
	const struct slice *slice = io->slices;

	while (slice->done == slice->size && !slice->eof && slice + 1 < io->slices + io->count)
		slice++;
	*last = slice;
	return slice->start + slice->done;
}

/*
 * Returns false if a slice failed or the file changed, and the READ is to be sent again whole.
 *
 * One that exceeds the NAS's limit cannot be, so it gets what a direct mount's calls would: the
 * bytes up to the first failure, whatever their versions. Mixed data has no attributes, which keeps
 * it out of the caches. It has no `eof` either, or the client would take the rest of a truncated
 * file for zeros instead of asking for it.
 */
static bool
join_read(struct sliced_io *io, struct reply *reply)
{
	const struct slice *last;
	uint32_t size = contiguous_bytes(io, &last);
	bool complete = last->done == last->size || last->eof;

	if ((io->mixed_versions || !complete) && !exceeds_limit(io->request))
		return false;
	if (size == 0 && !request_succeeded(last->request))
		reply_move(reply, &last->request->reply);
	else if (io->mixed_versions)
		reply_set_read(reply, NULL, buffer_hold(io->data), io->data->data, size,
			       size == 0 && last->eof);
	else
		reply_set_read(reply, reply_optional_attributes(&io->newest), buffer_hold(io->data),
			       io->data->data, size, last->eof);
	return true;
}

/*
 * If a later slice failed, the reply has a short count. The client then sends the rest again, and
 * gets the error if it persists.
 */
static void
join_write(struct sliced_io *io, struct reply *reply)
{
	WRITE3resok *ok = &reply->results.write.WRITE3res_u.resok;
	const struct slice *last;
	uint32_t size = contiguous_bytes(io, &last);

	if (size == 0 && !request_succeeded(last->request)) {
		reply_set_status(reply, last->request->reply.results.status);
		reply->rpc = last->request->reply.rpc;
		return;
	}
	reply_set_status(reply, NFS3_OK);
	if (!io->newest_is_incomplete)
		ok->file_wcc.after = io->newest;
	ok->count = size;
	ok->committed = io->committed;
	memcpy(ok->verf, &io->verifier, sizeof(ok->verf));
}

/* Decrements `pending`. At 0, it joins the replies and frees `io`. */
static void
put_sliced_io(struct sliced_io *io)
{
	struct slice_stage *stage = io->stage;
	struct request *request = io->request;
	bool joined = true;

	if (--io->pending > 0)
		return;
	request->outcome = io->stopped ? OUTCOME_STOPPED : OUTCOME_REPLIED;
	if (!io->stopped && io->data != NULL)
		joined = join_read(io, &request->reply);
	else if (!io->stopped)
		join_write(io, &request->reply);
	for (unsigned i = 0; i < io->count; i++)
		request_free(io->slices[i].request);
	buffer_release(io->data);
	free(io);
	if (joined)
		on_request_done(request, stage);
	else
		request_submit(request, stage->stage.next, on_request_done, stage);
}

static void on_slice_reply(struct request *request, void *context);

/* Sends a call for the bytes of the slice that are not done, or for as many as the NAS takes. */
static void
send_rest(struct slice *slice)
{
	const struct request *whole = slice->io->request;
	union proc_args *args = &slice->request->call.args;
	uint32_t skip = slice->start + slice->done;
	uint32_t count = MIN(slice->size - slice->done, max_call_size(whole));

	request_reset(slice->request);
	*args = whole->call.args;
	if (slice->io->data != NULL) {
		args->read.offset += skip;
		args->read.count = count;
	} else {
		narrow_write(&args->write, skip, count);
	}
	request_submit(slice->request, slice->io->stage->stage.next, on_slice_reply, slice);
}

static void
on_slice_reply(struct request *request, void *context)
{
	struct slice *slice = context;
	struct sliced_io *io = slice->io;
	uint32_t moved = 0;

	request_trace_link(io->request, request->trace.link);
	io->request->mutation.in_doubt |= request->mutation.in_doubt;
	io->stopped |= request->outcome != OUTCOME_REPLIED;
	if (request_succeeded(request)) {
		merge_attributes(io, reply_attributes(&request->reply, request->call.proc));
		moved = request_bytes_moved(request);
		slice->done += moved;
		if (io->data != NULL)
			handle_read_reply(slice);
		else
			handle_write_reply(slice);
		io->reply_count++;
	}
	if (moved > 0 && slice->done < slice->size && !slice->eof && !io->stopped)
		send_rest(slice);
	else
		put_sliced_io(io);
}

static void
send_slice(struct slice *slice)
{
	const struct request *whole = slice->io->request;

	slice->request = request_child(whole, whole->call.proc->id);
	slice->request->object = whole->object;
	slice->request->mutation.id = whole->mutation.fingerprint;
	send_rest(slice);
}

/* Returns the slice size that spreads `span` bytes over `links` links, within the NAS's limit. */
static uint32_t
slice_step(const struct request *request, uint32_t span, unsigned links)
{
	uint32_t limit = max_call_size(request);
	uint32_t even = roundup(howmany(span, links), SLICE_ALIGNMENT);

	/* Later slices could wrap around to the start of the file. */
	if (offset_of(&request->call) > INT64_MAX)
		return span;
	if (even <= limit)
		return even;
	return limit * howmany(call_payload_size(&request->call), limit * MAX_SLICES);
}

/*
 * Returns how many of the call's bytes are worth cutting. The last slice gets the rest of a READ,
 * which lies beyond the file's known end, and so costs a call only if the file has grown.
 */
static uint32_t
bytes_to_cut(const struct request *request)
{
	const struct request_object *file = &request->object;
	uint64_t offset = offset_of(&request->call);
	uint32_t size = call_payload_size(&request->call);

	if (request->call.proc->id != NFS3_READ || !file->known || !exceeds_limit(request))
		return size;
	return file->size > offset ? (uint32_t)MIN(size, file->size - offset) : 1;
}

/* Slices are cut at page boundaries of the file. */
static void
send_slices(struct slice_stage *stage, struct request *request, unsigned links)
{
	uint32_t size = call_payload_size(&request->call), start = 0;
	uint32_t lead = (uint32_t)(offset_of(&request->call) % SLICE_ALIGNMENT);
	uint32_t step = slice_step(request, lead + size, links);
	unsigned count = howmany(lead + bytes_to_cut(request), step);
	struct sliced_io *io = must(calloc(1, sizeof(*io) + count * sizeof(struct slice)));

	request->fetched_indirectly = true;
	io->stage = stage;
	io->request = request;
	io->count = count;
	io->pending = count + 1;
	io->committed = FILE_SYNC;
	if (request->call.proc->id == NFS3_READ)
		io->data = must(buffer_new(size));
	for (unsigned i = 0; i < count; i++) {
		struct slice *slice = &io->slices[i];
		uint32_t end = i + 1 < count ? (i + 1) * step - lead : size;

		slice->io = io;
		slice->start = start;
		slice->size = end - start;
		start = end;
		send_slice(slice);
	}
	put_sliced_io(io);
}

/* This is a WRITE that waits for the GETATTR of its file's size. */
struct slice_size_check {
	struct slice_stage *stage;
	struct request *write;
	unsigned slices;
};

static void
send_append(struct slice_stage *stage, struct request *request)
{
	const WRITE3args *write = &request->call.args.write;

	stage->appended_file = handle_hash(&write->file);
	stage->appended_end = write->offset + write->count;
	request_submit(request, stage->stage.next, on_request_done, stage);
}

static void
on_getattr_reply(struct request *getattr, void *context)
{
	struct slice_size_check check = *(struct slice_size_check *)context;
	const WRITE3args *write = &check.write->call.args.write;
	enum request_outcome outcome = getattr->outcome;
	bool overwrites = request_succeeded(getattr) &&
			  reply_attributes(&getattr->reply, getattr->call.proc)->size >=
				  write->offset + write->count;

	request_free(getattr);
	free(context);
	if (outcome != OUTCOME_REPLIED) {
		check.write->outcome = outcome;
		on_request_done(check.write, check.stage);
	} else if (overwrites) {
		send_slices(check.stage, check.write, check.slices);
	} else {
		send_append(check.stage, check.write);
	}
}

/*
 * Slices reach the NAS in any order. If they extended the file, a reader on another host could see
 * a hole where the first slice belongs. So a WRITE that extends the file stays whole, unless it
 * exceeds the NAS's limit, in which case a direct mount would send it in parts too.
 */
static void
slice_unless_append(struct slice_stage *stage, struct request *request, unsigned slices)
{
	const WRITE3args *write = &request->call.args.write;
	struct slice_size_check *check;
	struct request *getattr;

	if (write->offset == stage->appended_end &&
	    handle_hash(&write->file) == stage->appended_file) {
		send_append(stage, request);
		return;
	}
	check = NEW(struct slice_size_check);
	*check = (struct slice_size_check){ stage, request, slices };
	getattr = request_child(request, NFS3_GETATTR);
	getattr->call.args.handle = write->file;
	request_submit(getattr, stage->stage.next, on_getattr_reply, check);
}

/* Counts a new call, and returns the recent peak of calls in flight, including this one. */
static unsigned
count_call(struct slice_concurrency *concurrency, int64_t now)
{
	unsigned calls = ++concurrency->calls;

	if (calls >= concurrency->peak || now - concurrency->peak_at > PEAK_WINDOW) {
		concurrency->peak = calls;
		concurrency->peak_at = now;
	}
	calls = concurrency->peak;
	return MAX(calls, 1);
}

/* Counts the call as in flight, and returns over how many links it should be spread. */
static unsigned
choose_link_count(struct slice_stage *stage, struct request *request)
{
	const struct call *call = &request->call;
	int64_t now = clock_now();
	unsigned share =
		stage->export->links.count / count_call(concurrency_of(stage, request), now);
	unsigned idle;

	if (share <= 1 || request->origin.purpose > PURPOSE_READ_AHEAD ||
	    !stage->export->config->slicing)
		return 1;
	idle = link_select_count_idle(stage->selector, call, now);
	return MAX(MIN(MIN(idle, share), call_payload_size(call) / MIN_SLICE_SIZE), 1);
}

static bool
may_slice(const struct slice_stage *stage, const struct request *request)
{
	const struct call *call = &request->call;

	if (call->proc->id != NFS3_READ && call->proc->id != NFS3_WRITE)
		return false;
	return exceeds_limit(request) ||
	       (stage->export->config->slicing && call_payload_size(call) >= 2 * MIN_SLICE_SIZE &&
		offset_of(call) <= INT64_MAX);
}

static void
submit(struct stage *base, struct request *request)
{
	struct slice_stage *stage = CONTAINER_OF(base, struct slice_stage, stage);
	unsigned links;

	if (!may_slice(stage, request)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	links = choose_link_count(stage, request);
	if (exceeds_limit(request) || (links > 1 && request->call.proc->id == NFS3_READ))
		send_slices(stage, request, links);
	else if (links > 1)
		slice_unless_append(stage, request, links);
	else
		request_submit(request, base->next, on_request_done, stage);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct slice_stage, stage));
}

struct stage *
slice_stage_new(const struct export *export, struct link_selector *selector,
		struct slice_concurrency concurrency[2], struct stage *next)
{
	struct slice_stage *stage = NEW(struct slice_stage);

	stage->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	stage->export = export;
	stage->selector = selector;
	stage->concurrency = concurrency;
	return &stage->stage;
}
