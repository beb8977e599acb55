#include "tests/sim/sim_files.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"
#include "tests/sim/sim_client.h"
#include "tests/sim/sim_nas.h"

#define COMMITS 2 /* in flight for each file */

struct sim_page {
	struct sim_call write;
	const struct sim_call *commit; /* the COMMIT in flight that covers this page, or NULL */
	bool uncommitted;
	uint32_t version, committed;
	uint64_t verifier;
};

struct sim_file {
	uint32_t object, last_version;
	struct sim_page pages[BLOCKS];
	struct sim_call commits[COMMITS], truncation;
};

struct sim_reader {
	struct sim_call read;
	uint32_t min_version; /* the committed version when the READ began */
};

struct sim_files_stats sim_files_stats;

static struct sim_file files[FILES];
static struct sim_reader readers[READERS];
static uint64_t last_verifier;

static struct sim_file *
file_of(const struct sim_call *sim_call)
{
	return &files[sim_nas_op_of(&sim_call->call).object];
}

static bool
expect_success(const struct sim_call *sim_call, const struct reply *reply)
{
	if (reply_status(reply) != NFS3_OK)
		sim_fail("%s fails with %d", sim_call->call.proc->name, reply_status(reply));
	return reply_status(reply) == NFS3_OK;
}

static uint64_t
record_verifier(const writeverf3 verf)
{
	uint64_t verifier;

	memcpy(&verifier, verf, sizeof(verifier));
	sim_files_stats.verifier_changes += last_verifier != 0 && verifier != last_verifier;
	last_verifier = verifier;
	return verifier;
}

static void
expect_stable(struct sim_file *file, struct sim_page *page)
{
	unsigned index = (unsigned)(page - file->pages);
	const struct sim_nas_block *block = &nas.blocks[file->object][index];

	if (block->stable != page->version || block->visible != page->version)
		sim_fail("version %u of block %u.%u is committed, but the NAS has %u on disk",
			 page->version, file->object, index, block->stable);
	page->committed = page->version;
	page->uncommitted = false;
}

static void
on_written(struct sim_call *sim_call, struct reply *reply)
{
	const WRITE3resok *result = &reply->results.write.WRITE3res_u.resok;
	struct sim_page *page = CONTAINER_OF(sim_call, struct sim_page, write);

	if (!expect_success(sim_call, reply))
		return;
	page->verifier = record_verifier(result->verf);
	page->uncommitted = true;
	if (result->committed == FILE_SYNC)
		expect_stable(file_of(sim_call), page);
}

static void
write_page(struct sim_file *file, struct sim_page *page)
{
	struct buffer *data = must(buffer_new(BLOCK_BYTES));

	memset(data->data, 0, BLOCK_BYTES);
	memcpy(data->data, &page->version, sizeof(page->version));
	buffer_release(page->write.call.record);
	page->write.call.record = data;
	page->uncommitted = false;
	page->write.done = on_written;
	page->write.call.proc = &procs[NFS3_WRITE];
	page->write.call.args.write =
		(WRITE3args){ .file = sim_nas_handle(&file->object),
			      .offset = (uint64_t)(page - file->pages) * BLOCK_BYTES,
			      .count = BLOCK_BYTES,
			      .stable = one_in(8) ? FILE_SYNC : UNSTABLE,
			      .data = { BLOCK_BYTES, data->data } };
	sim_client_submit(&page->write);
}

static void
on_committed(struct sim_call *sim_call, struct reply *reply)
{
	struct sim_file *file = file_of(sim_call);
	uint64_t verifier;

	if (!expect_success(sim_call, reply))
		return;
	verifier = record_verifier(reply->results.commit.COMMIT3res_u.resok.verf);
	for (struct sim_page *page = file->pages; page < file->pages + BLOCKS; page++) {
		if (page->commit != sim_call)
			continue;
		page->commit = NULL;
		if (page->verifier == verifier)
			expect_stable(file, page);
		else
			write_page(file, page);
	}
}

static void
commit_file(struct sim_file *file, struct sim_call *sim_call)
{
	bool needed = false;

	if (sim_call->phase != SIM_CALL_IDLE)
		return;
	for (struct sim_page *page = file->pages; page < file->pages + BLOCKS; page++) {
		if (page->uncommitted && page->commit == NULL) {
			page->commit = sim_call;
			needed = true;
		}
	}
	if (!needed)
		return;
	sim_call->done = on_committed;
	sim_call->call.proc = &procs[NFS3_COMMIT];
	sim_call->call.args.commit = (COMMIT3args){ .file = sim_nas_handle(&file->object) };
	sim_client_submit(sim_call);
}

static void
on_truncated(struct sim_call *sim_call, struct reply *reply)
{
	struct sim_file *file = file_of(sim_call);

	expect_success(sim_call, reply);
	for (struct sim_page *page = file->pages; page < file->pages + BLOCKS; page++) {
		page->version = file->last_version;
		expect_stable(file, page);
	}
}

static bool
is_free(const struct sim_page *page)
{
	return page->write.phase == SIM_CALL_IDLE && page->commit == NULL;
}

/* The emptied blocks get a new version too, which is sent to the NAS as the mtime. */
static void
truncate_file(struct sim_file *file)
{
	struct sim_call *sim_call = &file->truncation;

	for (unsigned i = 0; i < BLOCKS; i++)
		if (!is_free(&file->pages[i]))
			return;
	for (unsigned i = 0; i < BLOCKS; i++)
		file->pages[i].uncommitted = false;
	sim_call->done = on_truncated;
	sim_call->call.proc = &procs[NFS3_SETATTR];
	sim_call->call.args.setattr = (SETATTR3args){
		.object = sim_nas_handle(&file->object),
		.new_attributes = { .size.set_it = TRUE,
				    .mtime = { SET_TO_CLIENT_TIME,
					       { { ++file->last_version, 0 } } } }
	};
	sim_client_submit(sim_call);
}

static void
modify_file(struct sim_file *file)
{
	struct sim_page *page = &file->pages[random_below(BLOCKS)];

	if (file->truncation.phase != SIM_CALL_IDLE)
		return;
	if (one_in(4)) {
		truncate_file(file);
	} else if (is_free(page)) {
		page->version = ++file->last_version;
		write_page(file, page);
	}
}

static void
on_read(struct sim_call *sim_call, struct reply *reply)
{
	const struct sim_reader *reader = CONTAINER_OF(sim_call, struct sim_reader, read);
	uint32_t version;

	sim_files_stats.longest_read =
		MAX(sim_files_stats.longest_read, clock_now() - sim_call->begun_at);
	if (!expect_success(sim_call, reply))
		return;
	memcpy(&version, reply->results.read.READ3res_u.resok.data.data_val, sizeof(version));
	if (version < reader->min_version)
		sim_fail("READ gets version %u after %u was committed", version,
			 reader->min_version);
}

static void
read_page(struct sim_reader *reader, struct sim_file *file, unsigned index)
{
	if (reader->read.phase != SIM_CALL_IDLE)
		return;
	reader->min_version = file->pages[index].committed;
	reader->read.done = on_read;
	reader->read.call.proc = &procs[NFS3_READ];
	reader->read.call.args.read = (READ3args){ sim_nas_handle(&file->object),
						   (uint64_t)index * BLOCK_BYTES, BLOCK_BYTES };
	sim_client_submit(&reader->read);
}

void
sim_files_begin(void)
{
	memset(files, 0, sizeof(files));
	memset(readers, 0, sizeof(readers));
	sim_files_stats = (struct sim_files_stats){ 0 };
	last_verifier = 0;
	for (uint32_t i = 0; i < FILES; i++)
		files[i].object = i;
}

void
sim_files_end(void)
{
	for (struct sim_file *file = files; file < files + FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			buffer_release(file->pages[i].write.call.record);
}

void
sim_files_step(bool busy)
{
	struct sim_file *file = &files[random_below(FILES)];
	unsigned choice = random_below(16);

	if (!busy)
		for (unsigned i = 0; i < FILES; i++)
			commit_file(&files[i], &files[i].commits[0]);
	else if (choice < COMMITS)
		commit_file(file, &file->commits[choice]);
	else if (choice < COMMITS + READERS)
		read_page(&readers[choice - COMMITS], file, random_below(BLOCKS));
	else if (choice >= 12)
		modify_file(file);
}

void
sim_files_verify(void)
{
	for (struct sim_file *file = files; file < files + FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			expect_stable(file, &file->pages[i]);
}
