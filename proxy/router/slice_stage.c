#include "proxy/router/slice_stage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/version.h"
#include "proxy/core/short_read.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* A slice has about this size or more, so only a call of twice this size is cut. */
#define MIN_SLICE_SIZE 65536U
#define SLICE_ALIGNMENT 4096U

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
 * Copies the slice's data into the joined buffer, and returns whether the rest is to be asked for.
 * The reply is freed at once, because `buffers` was charged for only one copy of the data.
 */
static bool
handle_read_reply(struct slice *slice)
{
	const READ3resok *ok = &slice->request->reply.results.read.READ3res_u.resok;
	const struct sliced_io *io = slice->io;

	slice->done += ok->count;
	slice->eof = ok->eof;
	return short_read_collect(slice->request, io->data->data,
				  io->request->call.args.read.offset);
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
 * Returns whether the rest of the slice is to be sent, and prepares that call.
 *
 * The export's verifier counts up, and the joined reply gets the oldest. The client then resends
 * the data if any slice may have been lost.
 */
static bool
handle_write_reply(struct slice *slice)
{
	const WRITE3resok *ok = &slice->request->reply.results.write.WRITE3res_u.resok;
	struct sliced_io *io = slice->io;
	uint64_t verifier;

	memcpy(&verifier, ok->verf, sizeof(verifier));
	if (io->reply_count == 0 || (int64_t)(verifier - io->verifier) < 0)
		io->verifier = verifier;
	io->committed = MIN(io->committed, ok->committed);
	slice->done += ok->count;
	if (ok->count == 0 || slice->done == slice->size)
		return false;
	narrow_write(&slice->request->call.args.write, ok->count, slice->size - slice->done);
	request_reset(slice->request);
	return true;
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

/* Returns false if a slice failed or the file changed. The READ must then be sent again whole. */
static bool
join_read(struct sliced_io *io, struct reply *reply)
{
	const struct slice *last;
	uint32_t size = contiguous_bytes(io, &last);

	if (io->mixed_versions || (last->done < last->size && !last->eof))
		return false;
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

static void
on_slice_reply(struct request *request, void *context)
{
	struct slice *slice = context;
	struct sliced_io *io = slice->io;
	bool more = false;

	request_trace_link(io->request, request->trace.link);
	io->stopped |= request->outcome != OUTCOME_REPLIED;
	if (request_succeeded(request)) {
		merge_attributes(io, reply_attributes(&request->reply, request->call.proc));
		more = io->data != NULL ? handle_read_reply(slice) : handle_write_reply(slice);
		io->reply_count++;
	}
	if (more && !io->stopped)
		request_submit(request, io->stage->stage.next, on_slice_reply, slice);
	else
		put_sliced_io(io);
}

static void
send_slice(struct slice *slice)
{
	const struct request *whole = slice->io->request;
	struct request *request = slice->request = request_child(whole, whole->call.proc->id);
	union proc_args *args = &request->call.args;

	*args = whole->call.args;
	if (slice->io->data != NULL) {
		args->read.offset += slice->start;
		args->read.count = slice->size;
	} else {
		narrow_write(&args->write, slice->start, slice->size);
	}
	request->mutation.id = whole->mutation.fingerprint;
	request_submit(request, slice->io->stage->stage.next, on_slice_reply, slice);
}

/* Slices are cut at page boundaries of the file. */
static void
send_slices(struct slice_stage *stage, struct request *request, uint64_t offset, unsigned count)
{
	struct sliced_io *io = must(calloc(1, sizeof(*io) + count * sizeof(struct slice)));
	uint32_t size = call_payload_size(&request->call), start = 0;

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
		uint32_t end = (uint32_t)((uint64_t)size * (i + 1) / count);

		if (end < size)
			end -= (uint32_t)((offset + end) % SLICE_ALIGNMENT);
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
		send_slices(check.stage, check.write, write->offset, check.slices);
	} else {
		send_append(check.stage, check.write);
	}
}

/*
 * Slices reach the NAS in any order. If they extended the file, a reader on another host could see
 * a hole where the first slice belongs. So a WRITE that extends the file stays whole.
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

static void
submit(struct stage *base, struct request *request)
{
	struct slice_stage *stage = CONTAINER_OF(base, struct slice_stage, stage);
	const struct call *call = &request->call;
	bool is_read = call->proc->id == NFS3_READ;
	uint64_t offset = is_read ? call->args.read.offset : call->args.write.offset;
	unsigned max_slices, count = 1;
	int64_t now;

	if ((!is_read && call->proc->id != NFS3_WRITE) ||
	    call_payload_size(call) < 2 * MIN_SLICE_SIZE || offset > INT64_MAX ||
	    !stage->export->config->slicing) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	now = clock_now();
	max_slices = stage->export->links.count / count_call(concurrency_of(stage, request), now);
	if (max_slices > 1 && request->origin.purpose <= PURPOSE_READ_AHEAD)
		count = link_select_count_idle(stage->selector, call, now);
	count = MIN(MIN(count, max_slices), call_payload_size(call) / MIN_SLICE_SIZE);
	if (count > 1 && is_read)
		send_slices(stage, request, offset, count);
	else if (count > 1)
		slice_unless_append(stage, request, count);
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
