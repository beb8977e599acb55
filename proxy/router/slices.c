#include "proxy/router/slices.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/policy.h"
#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

#define MIN_SLICE 65536U
#define SLICE_UNIT 4096U

/* Calls that come in bursts leave the links idle between them, and still need no slices. */
#define CROWD_MEMORY (200 * MILLISECOND)

struct slices_stage {
	struct stage stage;
	const struct export *export;
	struct chooser *chooser;
	struct crowd *crowds; /* of reads and of writes */

	/* Where the last append ended. A WRITE that goes on from there needs no GETATTR. */
	uint64_t appended_file, appended_end;
};

struct slice {
	struct request request;
	struct loaf *loaf;
	uint32_t start, size, done; /* within the call */
	bool eof;
};

/* A call that has been cut. */
struct loaf {
	struct slices_stage *stage;
	struct request *request;
	unsigned count, pending;
	bool stopped;

	struct buffer *data;   /* of a READ */
	bool torn;             /* a READ's slices are not of one version */
	post_op_attr newest;   /* so far */
	bool newest_is_behind; /* in its size */
	stable_how committed;
	uint64_t verifier;
	unsigned answered;

	struct slice slices[];
};

static struct crowd *
crowd_of(const struct slices_stage *stage, const struct request *request)
{
	return &stage->crowds[request->call.proc->id == NFS3_WRITE];
}

static void
on_whole(struct request *request, void *stage)
{
	crowd_of(stage, request)->calls--;
	request_complete(request, request->outcome);
}

/* A slice's time may be the latest though another has made the file longer since. */
static void
note_attributes(struct loaf *loaf, const fattr3 *attributes)
{
	const fattr3 *newest = reply_optional_attributes(&loaf->newest);
	int order = attributes != NULL && newest != NULL
			    ? nfstime_compare(attributes->ctime, newest->ctime)
			    : 0;

	loaf->torn |= loaf->answered > 0 &&
		      (attributes == NULL || newest == NULL ? attributes != newest
							    : !version_equal(attributes, newest));
	if (attributes != NULL &&
	    (newest == NULL || (order >= 0 && attributes->size >= newest->size)))
		loaf->newest = (post_op_attr){ TRUE, { *attributes } };
	else if (attributes == NULL || order > 0 || attributes->size > newest->size)
		loaf->newest_is_behind = true;
}

/* Returns the bytes that the slice has gained. */
static uint32_t
take_read(struct slice *slice)
{
	const READ3resok *ok = &slice->request.reply.results.read.READ3res_u.resok;
	uint32_t count = ok->count;

	if (count > 0)
		memcpy(slice->loaf->data->data + slice->start + slice->done, ok->data.data_val,
		       count);
	slice->eof = ok->eof;
	/* The call was charged to `buffers` for its data once, not twice. */
	reply_clear(&slice->request.reply);
	return count;
}

/* Our verifier counts up. Under the oldest, the client writes again if any slice may be lost. */
static uint32_t
take_write(struct slice *slice)
{
	const WRITE3resok *ok = &slice->request.reply.results.write.WRITE3res_u.resok;
	struct loaf *loaf = slice->loaf;
	uint64_t verifier;

	memcpy(&verifier, ok->verf, sizeof(verifier));
	if (loaf->answered == 0 || (int64_t)(verifier - loaf->verifier) < 0)
		loaf->verifier = verifier;
	loaf->committed = MIN(loaf->committed, ok->committed);
	return ok->count;
}

/* The bytes from the call's start up to the first gap. Sets *last to the slice that ends them. */
static uint32_t
unbroken(const struct loaf *loaf, const struct slice **last)
{
	const struct slice *slice = loaf->slices;

	while (slice->done == slice->size && !slice->eof && slice + 1 < loaf->slices + loaf->count)
		slice++;
	*last = slice;
	return slice->start + slice->done;
}

/* Returns false if only the call itself can give the right answer. */
static bool
join_read(struct loaf *loaf, struct reply *reply)
{
	const struct slice *last;
	uint32_t size = unbroken(loaf, &last);

	if (loaf->torn || (last->done < last->size && !last->eof))
		return false;
	reply_set_status(reply, NFS3_OK);
	reply_set_record(reply, buffer_hold(loaf->data));
	reply->results.read.READ3res_u.resok =
		(READ3resok){ loaf->newest, size, last->eof, { size, loaf->data->data } };
	return true;
}

/* A short count has the client send the rest again, and so meet the error, if it lasts. */
static void
join_write(struct loaf *loaf, struct reply *reply)
{
	WRITE3resok *ok = &reply->results.write.WRITE3res_u.resok;
	const struct slice *last;
	uint32_t size = unbroken(loaf, &last);

	if (size == 0 && !request_succeeded(&last->request)) {
		reply_set_status(reply, last->request.reply.results.status);
		reply->rpc = last->request.reply.rpc;
		return;
	}
	reply_set_status(reply, NFS3_OK);
	if (!loaf->newest_is_behind)
		ok->file_wcc.after = loaf->newest;
	ok->count = size;
	ok->committed = loaf->committed;
	memcpy(ok->verf, &loaf->verifier, sizeof(ok->verf));
}

static void
release(struct loaf *loaf)
{
	struct slices_stage *stage = loaf->stage;
	struct request *request = loaf->request;
	bool joined = true;

	if (--loaf->pending > 0)
		return;
	request->outcome = loaf->stopped ? OUTCOME_STOPPED : OUTCOME_REPLIED;
	if (!loaf->stopped && loaf->data != NULL)
		joined = join_read(loaf, &request->reply);
	else if (!loaf->stopped)
		join_write(loaf, &request->reply);
	for (unsigned i = 0; i < loaf->count; i++)
		request_clear(&loaf->slices[i].request);
	buffer_release(loaf->data);
	free(loaf);
	if (joined)
		on_whole(request, stage);
	else
		request_submit(request, stage->stage.next, on_whole, stage);
}

static void on_slice(struct request *request, void *context);

static void
send_rest(struct slice *slice)
{
	const union proc_args *whole = &slice->loaf->request->call.args;
	union proc_args *args = &slice->request.call.args;
	uint32_t from = slice->start + slice->done, size = slice->size - slice->done;

	*args = *whole;
	if (slice->loaf->data != NULL) {
		args->read.offset += from;
		args->read.count = size;
	} else {
		args->write.offset += from;
		args->write.count = args->write.data.data_len = size;
		args->write.data.data_val += from;
	}
	slice->request.xid = 0;
	request_submit(&slice->request, slice->loaf->stage->stage.next, on_slice, slice);
}

static void
on_slice(struct request *request, void *context)
{
	struct slice *slice = context;
	struct loaf *loaf = slice->loaf;
	uint32_t gained = 0;

	request_trace_link(loaf->request, request->trace.link);
	loaf->stopped |= request->outcome != OUTCOME_REPLIED;
	if (request_succeeded(request)) {
		note_attributes(loaf, reply_attributes(&request->reply, request->call.proc));
		gained = loaf->data != NULL ? take_read(slice) : take_write(slice);
		loaf->answered++;
		slice->done += gained;
	}
	if (gained > 0 && slice->done < slice->size && !slice->eof && !loaf->stopped)
		send_rest(slice);
	else
		release(loaf);
}

/* Slices end where the file's pages do. */
static void
cut(struct slices_stage *stage, struct request *request, uint64_t offset, unsigned count)
{
	struct loaf *loaf = must(calloc(1, sizeof(*loaf) + count * sizeof(struct slice)));
	uint32_t size = call_payload_size(&request->call), start = 0;

	request->fetched_indirectly = true;
	loaf->stage = stage;
	loaf->request = request;
	loaf->count = count;
	loaf->pending = count + 1;
	loaf->committed = FILE_SYNC;
	if (request->call.proc->id == NFS3_READ)
		loaf->data = must(buffer_new(size));
	for (unsigned i = 0; i < count; i++) {
		struct slice *slice = &loaf->slices[i];
		uint32_t end = (uint32_t)((uint64_t)size * (i + 1) / count);

		if (end < size)
			end -= (uint32_t)((offset + end) % SLICE_UNIT);
		slice->loaf = loaf;
		slice->start = start;
		slice->size = end - start;
		slice->request.call.proc = request->call.proc;
		slice->request.call.caller = request->call.caller;
		slice->request.purpose = request->purpose;
		slice->request.mutation_id = request->fingerprint;
		start = end;
		send_rest(slice);
	}
	release(loaf);
}

/* A WRITE that waits to hear its file's size. */
struct size_check {
	struct slices_stage *stage;
	struct request *write;
	unsigned slices;
};

static void
send_append(struct slices_stage *stage, struct request *request)
{
	const WRITE3args *write = &request->call.args.write;

	stage->appended_file = handle_hash(&write->file);
	stage->appended_end = write->offset + write->count;
	request_submit(request, stage->stage.next, on_whole, stage);
}

static void
on_size(struct request *getattr, void *context)
{
	struct size_check check = *(struct size_check *)context;
	const WRITE3args *write = &check.write->call.args.write;
	enum request_outcome request_outcome = getattr->outcome;
	bool overwrites = request_succeeded(getattr) &&
			  reply_attributes(&getattr->reply, getattr->call.proc)->size >=
				  write->offset + write->count;

	request_free(getattr);
	free(context);
	if (request_outcome != OUTCOME_REPLIED) {
		check.write->outcome = request_outcome;
		on_whole(check.write, check.stage);
	} else if (overwrites) {
		cut(check.stage, check.write, write->offset, check.slices);
	} else {
		send_append(check.stage, check.write);
	}
}

/*
 * Slices reach the NAS in any order. If they made the file longer, a reader on another host could
 * find a hole where the first belongs, so such a WRITE stays whole.
 */
static void
cut_unless_append(struct slices_stage *stage, struct request *request, unsigned slices)
{
	const WRITE3args *write = &request->call.args.write;
	struct size_check *check;
	struct request *getattr;

	if (write->offset == stage->appended_end &&
	    handle_hash(&write->file) == stage->appended_file) {
		send_append(stage, request);
		return;
	}
	check = NEW(struct size_check);
	*check = (struct size_check){ stage, request, slices };
	getattr = request_new(NFS3_GETATTR, &request->call.caller);
	getattr->call.args.handle = write->file;
	request_submit(getattr, stage->stage.next, on_size, check);
}

/* Returns how many calls, this one too, are likely to want the links. */
static unsigned
join_crowd(struct crowd *crowd, int64_t now)
{
	unsigned calls = ++crowd->calls;

	if (calls >= crowd->peak || now - crowd->peak_at > CROWD_MEMORY) {
		crowd->peak = calls;
		crowd->peak_at = now;
	}
	calls = crowd->peak;
	return MAX(calls, 1);
}

static void
submit(struct stage *base, struct request *request)
{
	struct slices_stage *stage = CONTAINER_OF(base, struct slices_stage, stage);
	const struct call *call = &request->call;
	bool reads = call->proc->id == NFS3_READ;
	uint64_t offset = reads ? call->args.read.offset : call->args.write.offset;
	unsigned most, count = 1;
	int64_t now;

	if ((!reads && call->proc->id != NFS3_WRITE) || call_payload_size(call) < 2 * MIN_SLICE ||
	    offset > INT64_MAX || !stage->export->config->slicing) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	now = clock_now();
	most = stage->export->links.count / join_crowd(crowd_of(stage, request), now);
	if (most > 1 && request->purpose <= PURPOSE_READ_AHEAD)
		count = count_idle_links(stage->chooser, call, now);
	count = MIN(MIN(count, most), call_payload_size(call) / MIN_SLICE);
	if (count > 1 && reads)
		cut(stage, request, offset, count);
	else if (count > 1)
		cut_unless_append(stage, request, count);
	else
		request_submit(request, base->next, on_whole, stage);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct slices_stage, stage));
}

struct stage *
slices_stage_new(const struct export *export, struct chooser *chooser, struct crowd crowds[2],
		 struct stage *next)
{
	struct slices_stage *stage = NEW(struct slices_stage);

	*stage = (struct slices_stage){ .stage = { submit, NULL, destroy, next },
					.export = export,
					.chooser = chooser,
					.crowds = crowds };
	return &stage->stage;
}
