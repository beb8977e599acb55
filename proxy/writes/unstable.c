#include "proxy/writes/unstable.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/router/link_select.h"
#include "proxy/writes/write_verifier.h"

#define BUCKETS 1024

/* A batch is committed at this age. A client usually commits sooner, which saves our own COMMIT. */
#define MAX_BATCH_AGE (5 * SECOND)

/* Open batches may use 1/4 of the memory for retained data, and those being committed the rest. */
#define OPEN_BYTES_DIVISOR 4

/* A file that the NAS has reported as stale gets a second COMMIT after this long. */
#define STALE_RECHECK_DELAY (2 * MINUTE)

/* Every worker calls unstable_tick(), but one scan in this time is enough. */
#define SCAN_INTERVAL (10 * MILLISECOND)

/* No node has this number. */
#define NO_SUCH_NODE UINT32_MAX

/*
 * A batch normally goes from OPEN through DUE to COMMITTING, and is then freed. If its node may
 * have lost the data, it becomes LOST, and is freed when all its extents have been rewritten.
 */
enum write_batch_state {
	BATCH_OPEN,       /* further writes join it */
	BATCH_DUE,        /* waits for a worker to send its COMMIT */
	BATCH_COMMITTING, /* its COMMIT is in flight */
	BATCH_LOST,       /* its extents are being rewritten */
	BATCH_RESTORED,   /* from the last run; waits for its server to have a link */
	BATCH_STALE,      /* the NAS has reported its file as stale */
	BATCH_STATE_COUNT,
};

struct write_batch {
	TAILQ_ENTRY(write_batch) in_state;
	LIST_ENTRY(write_batch) in_file;
	struct unstable_file *file;
	enum write_batch_state state;
	int64_t since; /* when it became BATCH_OPEN or BATCH_STALE */

	uint64_t id;
	uint64_t oldest_id; /* `id`, or that of an awaited batch whose bytes it has replaced */
	bool awaited;       /* a client's COMMIT waits for it */

	uint32_t node;
	union address server;
	uint64_t node_verifier, our_verifier;
	struct unstable_record *record; /* NULL only if the NAS ignored FILE_SYNC */

	bool was_stale; /* its second COMMIT is due, so NFS3ERR_STALE is now final */
	bool has_data;  /* `list` has all of its data that has not been overwritten */
	struct retained_list list;
};

/*
 * A file has an entry while it has a batch, a change in flight or a waiting COMMIT. Its batches are
 * committed with the credential `committer`, which is that of the last WRITE or COMMIT.
 */
struct unstable_file {
	LIST_ENTRY(unstable_file) entry;
	struct handle handle;
	struct credential committer;
	struct retained_data data;
	LIST_HEAD(, write_batch) batches;
	LIST_HEAD(, unstable_change) changes;
	LIST_HEAD(, unstable_waiter) waiters;
};

struct unstable {
	const struct export *export;
	size_t index;
	struct mem_budget *budget;
	struct shm_table *records;
	_Atomic size_t counts[BATCH_STATE_COUNT];
	_Atomic int64_t scanned_at;

	pthread_mutex_t lock; /* protects the fields below, and all files and batches */
	LIST_HEAD(unstable_bucket, unstable_file) buckets[BUCKETS];
	/* Each queue has the awaited batches first, and then the others from the oldest on. */
	TAILQ_HEAD(, write_batch) batches[BATCH_STATE_COUNT];
	uint64_t last_batch;
	_Atomic uint64_t open_bytes;
	bool flushing;
	struct write_verifier verifier;
	uint64_t rewritten_bytes;
};

static uint64_t
read_verifier(const writeverf3 verf)
{
	uint64_t verifier;

	memcpy(&verifier, verf, sizeof(verifier));
	return verifier;
}

static struct unstable_file *
find_file(struct unstable *unstable, const nfs_fh3 *handle, bool create)
{
	struct unstable_bucket *bucket = &unstable->buckets[handle_hash(handle) % BUCKETS];
	struct unstable_file *file;

	LIST_FOREACH(file, bucket, entry)
		if (handle_matches(&file->handle, handle))
			return file;
	if (!create)
		return NULL;
	file = NEW(struct unstable_file);
	handle_set(&file->handle, handle);
	file->data = (struct retained_data){ unstable->budget, unstable->index, NULL };
	LIST_INSERT_HEAD(bucket, file, entry);
	return file;
}

static void
free_file_if_unused(struct unstable_file *file)
{
	if (LIST_EMPTY(&file->batches) && LIST_EMPTY(&file->changes) &&
	    LIST_EMPTY(&file->waiters)) {
		LIST_REMOVE(file, entry);
		free(file);
	}
}

static struct write_batch *
batch_of(const struct retained_extent *extent)
{
	return CONTAINER_OF(extent->list, struct write_batch, list);
}

static void
enqueue_batch(struct unstable *unstable, struct write_batch *batch, enum write_batch_state state)
{
	batch->state = state;
	unstable->counts[state]++;
	if (batch->awaited)
		TAILQ_INSERT_HEAD(&unstable->batches[state], batch, in_state);
	else
		TAILQ_INSERT_TAIL(&unstable->batches[state], batch, in_state);
}

static void
dequeue_batch(struct unstable *unstable, struct write_batch *batch)
{
	TAILQ_REMOVE(&unstable->batches[batch->state], batch, in_state);
	unstable->counts[batch->state]--;
	if (batch->list.total != NULL)
		unstable->open_bytes -= batch->list.bytes;
	batch->list.total = NULL;
}

static void
set_state(struct unstable *unstable, struct write_batch *batch, enum write_batch_state state)
{
	dequeue_batch(unstable, batch);
	enqueue_batch(unstable, batch, state);
}

static struct write_batch *
add_batch(struct unstable *unstable, struct unstable_file *file, enum write_batch_state state)
{
	struct write_batch *batch = NEW(struct write_batch);

	batch->file = file;
	batch->id = batch->oldest_id = ++unstable->last_batch;
	TAILQ_INIT(&batch->list.extents);
	LIST_INSERT_HEAD(&file->batches, batch, in_file);
	enqueue_batch(unstable, batch, state);
	return batch;
}

/*
 * Frees the batch's data, and the batch too unless an extent is still being rewritten. It may also
 * free the file.
 */
static void
end_batch(struct unstable *unstable, struct write_batch *batch)
{
	struct unstable_file *file = batch->file;

	retained_drop(&file->data, &batch->list);
	if (!TAILQ_EMPTY(&batch->list.extents))
		return;
	dequeue_batch(unstable, batch);
	shm_table_release(unstable->records, batch->record);
	LIST_REMOVE(batch, in_file);
	free(batch);
	free_file_if_unused(file);
}

static void
change_verifier(struct unstable *unstable, const struct write_batch *batch, const char *cause)
{
	write_verifier_change(&unstable->verifier, batch->our_verifier, &batch->server, cause);
}

/*
 * Handles a batch whose node may have lost the data, by a rewrite if there is a copy, and otherwise
 * by changing our verifier. `event` says what the node did, for the log.
 */
static void
handle_lost_batch(struct unstable *unstable, struct write_batch *batch, const char *event)
{
	char server[ADDRESS_TEXT_SIZE];

	if (!batch->has_data)
		change_verifier(unstable, batch, "the daemon has no copy of it");
	if (!batch->has_data || TAILQ_EMPTY(&batch->list.extents)) {
		end_batch(unstable, batch);
	} else if (batch->state != BATCH_LOST) {
		log_ratelimited("%s: %s %s, so its uncommitted data is written again",
				ESCAPED(unstable->export->config->name),
				address_format(&batch->server, server), event);
		set_state(unstable, batch, BATCH_LOST);
	}
}

static void
restore_batch(struct unstable *unstable, struct unstable_record *record)
{
	nfs_fh3 handle = handle_view(&record->object.handle);
	struct unstable_file *file = find_file(unstable, &handle, true);
	struct write_batch *batch = add_batch(unstable, file, BATCH_RESTORED);

	file->committer = write_state_object_caller(&record->object);
	batch->server = record->server;
	batch->node_verifier = record->node_verifier;
	batch->our_verifier = record->our_verifier;
	batch->record = record;
}

struct unstable *
unstable_new(const struct export *export, size_t index, struct mem_budget *budget,
	     const struct write_state *state)
{
	struct unstable *unstable = NEW(struct unstable);
	struct unstable_record *record = NULL;

	unstable->export = export;
	unstable->index = index;
	unstable->budget = budget;
	unstable->records = state->unstable;
	write_verifier_init(&unstable->verifier, export, state->verifiers);
	pthread_mutex_init(&unstable->lock, NULL);
	for (int i = 0; i < BATCH_STATE_COUNT; i++)
		TAILQ_INIT(&unstable->batches[i]);
	while ((record = shm_table_next(state->unstable, record)) != NULL)
		if (record->object.export == export->id &&
		    write_state_object_is_valid(&record->object))
			restore_batch(unstable, record);
	return unstable;
}

/* Calls `visit` for each batch in `state`. `visit` may move or free that batch. */
static void
visit_batches(struct unstable *unstable, enum write_batch_state state,
	      void (*visit)(struct unstable *, struct write_batch *, const void *context),
	      const void *context)
{
	struct write_batch *batch, *next;

	for (batch = TAILQ_FIRST(&unstable->batches[state]); batch != NULL; batch = next) {
		next = TAILQ_NEXT(batch, in_state);
		visit(unstable, batch, context);
	}
}

static void
free_batch_keep_record(struct unstable *unstable, struct write_batch *batch, const void *context)
{
	(void)context;
	batch->record = NULL;
	end_batch(unstable, batch);
}

void
unstable_free(struct unstable *unstable)
{
	for (int state = 0; state < BATCH_STATE_COUNT; state++)
		visit_batches(unstable, state, free_batch_keep_record, NULL);
	pthread_mutex_destroy(&unstable->lock);
	free(unstable);
}

uint64_t
unstable_verifier(const struct unstable *unstable)
{
	return write_verifier_get(&unstable->verifier);
}

static void
close_due_batches(struct unstable *unstable, int64_t now)
{
	uint64_t max_open = mem_budget_retention_limit(unstable->budget) / OPEN_BYTES_DIVISOR;
	bool all = unstable->flushing || !mem_budget_can_retain(unstable->budget);
	struct write_batch *oldest;

	while ((oldest = TAILQ_FIRST(&unstable->batches[BATCH_OPEN])) != NULL &&
	       (all || unstable->open_bytes > max_open || now - oldest->since >= MAX_BATCH_AGE))
		set_state(unstable, oldest, BATCH_DUE);
}

/* If more unstable data could overwrite such an extent, a client's COMMIT might never finish. */
static bool
must_become_stable(const struct retained_extent *extent)
{
	return batch_of(extent)->awaited || batch_of(extent)->state == BATCH_LOST;
}

/*
 * Returns false if the WRITE must wait for memory. Otherwise it reserves a record for the WRITE, or
 * changes it to FILE_SYNC so that nothing has to be retained.
 */
static bool
admit_write(struct unstable *unstable, struct unstable_change *change, WRITE3args *write,
	    int64_t now)
{
	bool full = !mem_budget_can_retain(unstable->budget);

	if (write->stable == FILE_SYNC)
		return true;
	/*
	 * The WRITE waits only for this export's own data. Memory that other exports hold may never
	 * be freed, as their NAS may be down.
	 */
	if (full && mem_budget_retained_by(unstable->budget, unstable->index) > 0)
		return false;
	if (!full && !write_verifier_needs_sync(&unstable->verifier, now))
		change->record = shm_table_alloc(unstable->records);
	if (change->record == NULL)
		write->stable = FILE_SYNC;
	return true;
}

bool
unstable_begin_change(struct unstable *unstable, struct unstable_change *change, struct call *call,
		      int64_t now)
{
	struct unstable_file *file;
	bool admitted;

	*change = (struct unstable_change){ .range = footprint_of(call).data };
	pthread_mutex_lock(&unstable->lock);
	file = find_file(unstable, &call->args.handle, true);
	admitted = !retained_any(&file->data, change->range, must_become_stable) &&
		   (call->proc->id != NFS3_WRITE ||
		    admit_write(unstable, change, &call->args.write, now));
	if (admitted) {
		change->file = file;
		LIST_INSERT_HEAD(&file->changes, change, entry);
	} else {
		free_file_if_unused(file);
	}
	pthread_mutex_unlock(&unstable->lock);
	return admitted;
}

static void
await_batch(struct unstable *unstable, struct write_batch *batch)
{
	batch->awaited = true;
	if (batch->state == BATCH_OPEN || batch->state == BATCH_DUE || batch->state == BATCH_STALE)
		set_state(unstable, batch, BATCH_DUE);
}

/*
 * Frees the retained data in `range`, which has been overwritten. The new data goes into
 * `successor`, or is stable if that is NULL. A COMMIT that waited for the old data now waits for
 * `successor` too.
 */
static void
replace_range(struct unstable *unstable, struct unstable_file *file, struct byte_range range,
	      struct write_batch *successor)
{
	struct retained_extent *extent;

	while ((extent = retained_find(&file->data, range)) != NULL) {
		struct write_batch *batch = batch_of(extent);

		assert(!extent->rewriting);
		if (successor != NULL && batch->awaited &&
		    batch->oldest_id < successor->oldest_id) {
			successor->oldest_id = batch->oldest_id;
			await_batch(unstable, successor);
		}
		retained_trim(&file->data, extent, range);
		if (batch->state == BATCH_LOST && TAILQ_EMPTY(&batch->list.extents))
			end_batch(unstable, batch);
	}
}

/* Finds or creates the open batch of the node that replied to `write`, and updates its record. */
static struct write_batch *
open_batch(struct unstable *unstable, struct unstable_change *change, const struct request *write,
	   uint64_t node_verifier, int64_t now)
{
	struct unstable_file *file = change->file;
	struct write_batch *batch;

	LIST_FOREACH(batch, &file->batches, in_file)
		if (batch->state == BATCH_OPEN && batch->node == write->reply_node)
			break;
	if (batch != NULL && batch->node_verifier != node_verifier) {
		handle_lost_batch(unstable, batch, "has changed its write verifier");
		batch = NULL;
	}
	if (batch == NULL) {
		batch = add_batch(unstable, file, BATCH_OPEN);
		batch->since = now;
		batch->node = write->reply_node;
		batch->server =
			linkset_address_of_node(&unstable->export->links, write->reply_node);
		batch->node_verifier = node_verifier;
		batch->has_data = true;
		batch->list.total = &unstable->open_bytes;
	}
	batch->our_verifier = unstable_verifier(unstable);
	if (batch->record != NULL) {
		batch->record->our_verifier = batch->our_verifier;
	} else if (change->record != NULL) {
		batch->record = change->record;
		change->record = NULL;
		*batch->record =
			(struct unstable_record){ node_verifier, batch->our_verifier, batch->server,
						  write_state_make_object(unstable->export->id,
									  &write->call.args.handle,
									  &write->call.caller) };
		shm_table_publish(unstable->records, batch->record);
	}
	return batch;
}

static void
handle_write_reply(struct unstable *unstable, struct unstable_change *change, struct request *write,
		   int64_t now)
{
	WRITE3resok *result = &write->reply.results.write.WRITE3res_u.resok;
	struct byte_range written = { change->range.first, change->range.first + result->count };
	struct write_batch *batch = NULL;
	uint64_t verifier = read_verifier(result->verf);

	write_verifier_check_node(&unstable->verifier, write, verifier, now);
	if (result->committed != FILE_SYNC)
		batch = open_batch(unstable, change, write, verifier, now);
	replace_range(unstable, change->file, written, batch);
	if (batch != NULL) {
		retained_add(&change->file->data, &batch->list, &write->call, result->count);
		change->file->committer = write->call.caller;
		close_due_batches(unstable, now);
	}
	verifier = unstable_verifier(unstable);
	memcpy(result->verf, &verifier, sizeof(verifier));
}

void
unstable_end_change(struct unstable *unstable, struct unstable_change *change,
		    struct request *request, int64_t now)
{
	pthread_mutex_lock(&unstable->lock);
	if (request_succeeded(request) && request->call.proc->id == NFS3_WRITE)
		handle_write_reply(unstable, change, request, now);
	else if (request_succeeded(request))
		replace_range(unstable, change->file, change->range, NULL);
	LIST_REMOVE(change, entry);
	free_file_if_unused(change->file);
	pthread_mutex_unlock(&unstable->lock);
	shm_table_release(unstable->records, change->record);
}

bool
unstable_begin_commit(struct unstable *unstable, struct unstable_waiter *waiter,
		      const struct call *commit)
{
	struct unstable_file *file;
	struct write_batch *batch;
	bool waits;

	pthread_mutex_lock(&unstable->lock);
	file = find_file(unstable, &commit->args.handle, false);
	waits = file != NULL && !LIST_EMPTY(&file->batches);
	if (waits) {
		*waiter = (struct unstable_waiter){ .file = file,
						    .last_batch = unstable->last_batch };
		LIST_INSERT_HEAD(&file->waiters, waiter, entry);
		file->committer = commit->caller;
		LIST_FOREACH(batch, &file->batches, in_file)
			await_batch(unstable, batch);
	}
	pthread_mutex_unlock(&unstable->lock);
	return waits;
}

static bool
waits_for(const struct unstable_waiter *waiter, const struct write_batch *batch)
{
	return batch->oldest_id <= waiter->last_batch && reply_status(&waiter->reply) == NFS3_OK;
}

bool
unstable_end_commit(struct unstable *unstable, struct unstable_waiter *waiter, bool cancel)
{
	const struct write_batch *batch;
	bool done;

	pthread_mutex_lock(&unstable->lock);
	LIST_FOREACH(batch, &waiter->file->batches, in_file)
		if (waits_for(waiter, batch))
			break;
	done = batch == NULL || cancel;
	if (done) {
		LIST_REMOVE(waiter, entry);
		free_file_if_unused(waiter->file);
	}
	pthread_mutex_unlock(&unstable->lock);
	return done;
}

bool
unstable_has_jobs(const struct unstable *unstable)
{
	return unstable->counts[BATCH_DUE] > 0 || unstable->counts[BATCH_LOST] > 0;
}

/* JUKEBOX would leave the batch undecided, so `is_internal` makes the router retry. */
static union proc_args *
init_job(struct unstable_job *job, const struct write_batch *batch, unsigned proc,
	 const struct credential *caller)
{
	job->file = batch->file->handle;
	job->batch = batch->id;
	request_init(&job->request, proc, caller);
	job->request.is_internal = true;
	return &job->request.call.args;
}

static bool
take_commit_job(struct unstable *unstable, bool background_allowed, struct unstable_job *job)
{
	struct write_batch *batch = TAILQ_FIRST(&unstable->batches[BATCH_DUE]);
	union proc_args *args;

	if (batch == NULL || !(background_allowed || batch->awaited))
		return false;
	set_state(unstable, batch, BATCH_COMMITTING);
	args = init_job(job, batch, NFS3_COMMIT, &batch->file->committer);
	args->commit = (COMMIT3args){ .file = handle_view(&job->file) };
	job->request.route.only_node = batch->node;
	return true;
}

/* A rewrite must not race with a client's change of the same bytes, which it could undo. */
static bool
may_rewrite(const struct retained_extent *extent)
{
	const struct unstable_change *change;

	if (extent->rewriting)
		return false;
	LIST_FOREACH(change, &batch_of(extent)->file->changes, entry)
		if (byte_ranges_overlap(change->range, extent->range))
			return false;
	return true;
}

/* A rewrite is FILE_SYNC, so that no byte is sent a third time however often a node loses data. */
static void
begin_rewrite(struct retained_extent *extent, struct unstable_job *job)
{
	union proc_args *args = init_job(job, batch_of(extent), NFS3_WRITE, &extent->writer);
	uint32_t count = (uint32_t)(extent->range.end - extent->range.first);

	args->write = (WRITE3args){ .file = handle_view(&job->file),
				    .offset = extent->range.first,
				    .count = count,
				    .stable = FILE_SYNC,
				    .data = { count, extent->data } };
	extent->rewriting = true;
	job->extent = extent;
}

static bool
take_rewrite_job(struct unstable *unstable, struct unstable_job *job)
{
	struct write_batch *batch;
	struct retained_extent *extent;

	TAILQ_FOREACH(batch, &unstable->batches[BATCH_LOST], in_state) {
		TAILQ_FOREACH(extent, &batch->list.extents, entry) {
			if (may_rewrite(extent)) {
				begin_rewrite(extent, job);
				return true;
			}
		}
	}
	return false;
}

bool
unstable_take_job(struct unstable *unstable, struct unstable_job_mask allowed,
		  struct unstable_job *job)
{
	bool taken;

	pthread_mutex_lock(&unstable->lock);
	taken = take_commit_job(unstable, allowed.commit, job) ||
		(allowed.rewrite && take_rewrite_job(unstable, job));
	pthread_mutex_unlock(&unstable->lock);
	return taken;
}

/* WRITEs within one tick of the NAS's clock give the same ctime, so the larger size is newer. */
static bool
is_newer(post_op_attr *reply, post_op_attr *known)
{
	const fattr3 *a = reply_optional_attributes(reply), *b = reply_optional_attributes(known);
	int order;

	if (a == NULL || b == NULL)
		return a != NULL;
	order = nfstime_compare(a->ctime, b->ctime);
	return order > 0 || (order == 0 && a->size > b->size);
}

/* Gives the COMMITs that wait for `batch` the job's error, or its attributes if they are newer. */
static void
update_waiters(const struct write_batch *batch, struct request *job)
{
	struct reply_parts parts = reply_parts(&job->reply, job->call.proc);
	bool succeeded = request_succeeded(job);
	struct unstable_waiter *waiter;

	LIST_FOREACH(waiter, &batch->file->waiters, entry) {
		COMMIT3res *results = &waiter->reply.results.commit;
		wcc_data *wcc = &results->COMMIT3res_u.resok.file_wcc;

		if (!waits_for(waiter, batch))
			continue;
		waiter->trace = job->trace;
		if (!succeeded) {
			waiter->reply.rpc = job->reply.rpc;
			*results = (COMMIT3res){ .status = job->reply.results.status };
		} else if (is_newer(parts.after[0], &wcc->after) ||
			   (job->call.proc->id == NFS3_WRITE &&
			    !parts.after[0]->attributes_follow)) {
			*wcc = (wcc_data){ *parts.before[0], *parts.after[0] };
		}
	}
}

/*
 * A removed file needs no data, so the copy is freed. But a NAS that is starting may report a valid
 * handle as stale. The batch therefore stays until a client's COMMIT has got the error, or the NAS
 * repeats it after STALE_RECHECK_DELAY.
 */
static void
handle_stale_file(struct unstable *unstable, struct write_batch *batch, struct request *job,
		  int64_t now)
{
	update_waiters(batch, job);
	batch->has_data = false;
	retained_drop(&batch->file->data, &batch->list);
	if (!TAILQ_EMPTY(&batch->list.extents))
		return;
	if (batch->awaited || batch->was_stale) {
		end_batch(unstable, batch);
	} else {
		batch->since = now;
		set_state(unstable, batch, BATCH_STALE);
	}
}

static void
end_commit_job(struct unstable *unstable, struct write_batch *batch, struct request *commit,
	       int64_t now)
{
	uint64_t verifier = read_verifier(commit->reply.results.commit.COMMIT3res_u.resok.verf);

	if (commit->outcome == OUTCOME_NOT_SENT) {
		handle_lost_batch(unstable, batch, "is unreachable");
		return;
	}
	if (reply_status(&commit->reply) == NFS3ERR_STALE) {
		handle_stale_file(unstable, batch, commit, now);
		return;
	}
	update_waiters(batch, commit);
	if (!request_succeeded(commit)) {
		handle_lost_batch(unstable, batch, "has failed a COMMIT");
		return;
	}
	write_verifier_check_node(&unstable->verifier, commit, verifier, now);
	if (verifier == batch->node_verifier)
		end_batch(unstable, batch);
	else
		handle_lost_batch(unstable, batch, "has changed its write verifier");
}

static void
end_rewrite_job(struct unstable *unstable, struct retained_extent *extent, struct request *write,
		int64_t now)
{
	const WRITE3resok *result = &write->reply.results.write.WRITE3res_u.resok;
	struct write_batch *batch = batch_of(extent);
	struct byte_range written = extent->range;

	if (reply_status(&write->reply) == NFS3ERR_STALE) {
		handle_stale_file(unstable, batch, write, now);
		return;
	}
	if (!request_succeeded(write) || result->count == 0 || result->committed != FILE_SYNC) {
		/* The client will get the error itself when it resends the data. */
		change_verifier(unstable, batch, "writing it again has failed");
		end_batch(unstable, batch);
		return;
	}
	update_waiters(batch, write);
	write_verifier_check_node(&unstable->verifier, write, read_verifier(result->verf), now);
	unstable->rewritten_bytes += result->count;
	written.end = written.first + result->count;
	retained_trim(&batch->file->data, extent, written);
	/* The batch's other extents were freed after NFS3ERR_STALE, but the file still exists. */
	if (!batch->has_data)
		change_verifier(unstable, batch, "the daemon has no copy of it");
	if (!batch->has_data || TAILQ_EMPTY(&batch->list.extents))
		end_batch(unstable, batch);
}

/* Returns NULL if the batch was freed while its COMMIT was in flight. */
static struct write_batch *
find_batch(struct unstable *unstable, const struct unstable_job *job)
{
	struct unstable_file *file = find_file(unstable, &job->request.call.args.handle, false);
	struct write_batch *batch = NULL;

	if (file != NULL)
		LIST_FOREACH(batch, &file->batches, in_file)
			if (batch->id == job->batch)
				break;
	return batch;
}

void
unstable_end_job(struct unstable *unstable, struct unstable_job *job, int64_t now)
{
	bool stopped = job->request.outcome == OUTCOME_STOPPED;
	struct write_batch *batch;

	pthread_mutex_lock(&unstable->lock);
	if (job->extent != NULL) {
		job->extent->rewriting = false;
		if (!stopped)
			end_rewrite_job(unstable, job->extent, &job->request, now);
	} else if (!stopped && (batch = find_batch(unstable, job)) != NULL &&
		   batch->state == BATCH_COMMITTING) {
		end_commit_job(unstable, batch, &job->request, now);
	}
	pthread_mutex_unlock(&unstable->lock);
}

/*
 * Finds the node of a restored batch. Its server may have no link yet, if the address comes from a
 * host name that is still being resolved. The batch is lost once other links have been up for a
 * while without one.
 */
static void
resolve_restored_batch(struct unstable *unstable, struct write_batch *batch, const void *now)
{
	const struct linkset *links = &unstable->export->links;
	const struct link *link =
		linkset_find(links, &(struct endpoints){ .server = batch->server });

	if (link != NULL) {
		batch->node = link->node;
		set_state(unstable, batch, BATCH_DUE);
	} else if (link_select_node_is_gone(links, NO_SUCH_NODE, *(const int64_t *)now)) {
		handle_lost_batch(unstable, batch, "is unreachable");
	}
}

static void
recheck_stale(struct unstable *unstable, struct write_batch *batch, const void *now)
{
	if (*(const int64_t *)now - batch->since < STALE_RECHECK_DELAY)
		return;
	batch->was_stale = true;
	set_state(unstable, batch, BATCH_DUE);
}

/*
 * A batch without data cannot be rewritten, and losing it changes our verifier. So it stays until
 * the router gives up on its node.
 */
static void
mark_lost_if_on_node(struct unstable *unstable, struct write_batch *batch, const void *node)
{
	if (batch->has_data && batch->node == *(const uint32_t *)node)
		handle_lost_batch(unstable, batch, "does not answer");
}

static void
fail_over_silent_nodes(struct unstable *unstable)
{
	const struct linkset *links = &unstable->export->links;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		uint32_t node = links->links[i]->node;

		if (links->links[i]->unresponsive_since == 0 ||
		    !link_select_node_fails_alone(links, node))
			continue;
		for (int state = BATCH_OPEN; state <= BATCH_COMMITTING; state++)
			visit_batches(unstable, state, mark_lost_if_on_node, &node);
	}
}

void
unstable_tick(struct unstable *unstable, int64_t now)
{
	size_t batches = 0;

	for (int state = 0; state < BATCH_STATE_COUNT; state++)
		batches += unstable->counts[state];
	if (batches == 0 || now - unstable->scanned_at < SCAN_INTERVAL)
		return;
	unstable->scanned_at = now;
	pthread_mutex_lock(&unstable->lock);
	close_due_batches(unstable, now);
	visit_batches(unstable, BATCH_RESTORED, resolve_restored_batch, &now);
	visit_batches(unstable, BATCH_STALE, recheck_stale, &now);
	fail_over_silent_nodes(unstable);
	pthread_mutex_unlock(&unstable->lock);
}

static bool
flush_file_on_node(struct unstable *unstable, struct unstable_file *file, uint32_t node)
{
	struct write_batch *batch;
	bool has_data = false;

	LIST_FOREACH(batch, &file->batches, in_file) {
		if (batch->node != node || batch->state == BATCH_STALE)
			continue;
		has_data = true;
		if (batch->state == BATCH_OPEN)
			set_state(unstable, batch, BATCH_DUE);
	}
	return has_data;
}

size_t
unstable_flush_node(struct unstable *unstable, uint32_t node)
{
	struct unstable_file *file;
	size_t files = 0;

	pthread_mutex_lock(&unstable->lock);
	for (size_t i = 0; i < BUCKETS; i++)
		LIST_FOREACH(file, &unstable->buckets[i], entry)
			files += flush_file_on_node(unstable, file, node);
	pthread_mutex_unlock(&unstable->lock);
	return files;
}

void
unstable_flush_all(struct unstable *unstable)
{
	pthread_mutex_lock(&unstable->lock);
	unstable->flushing = true;
	pthread_mutex_unlock(&unstable->lock);
}

struct unstable_stats
unstable_stats(struct unstable *unstable)
{
	struct unstable_stats stats;

	pthread_mutex_lock(&unstable->lock);
	stats = (struct unstable_stats){ mem_budget_retained_by(unstable->budget, unstable->index),
					 unstable->rewritten_bytes,
					 unstable->verifier.change_count };
	pthread_mutex_unlock(&unstable->lock);
	return stats;
}
