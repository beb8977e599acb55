#include "tests/sim/files.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "tests/sim/client.h"
#include "tests/sim/nas.h"

#define COMMITS 2 /* of one file at a time */

struct page {
	struct errand write;
	const struct errand *commit; /* that is under way for it */
	bool uncommitted;
	uint32_t version, committed;
	uint64_t verifier;
};

struct file {
	uint32_t object, last_version;
	struct page pages[BLOCKS];
	struct errand commits[COMMITS], truncation;
};

struct reader {
	struct errand read;
	uint32_t least; /* the version that was committed when it began */
};

struct files_record files_record;

static struct file files[FILES];
static struct reader readers[READERS];
static uint64_t last_verifier;

static struct file *
file_of(const struct errand *errand)
{
	return &files[order_of(&errand->call).object];
}

static bool
expect_success(const struct errand *errand, const struct reply *reply)
{
	if (reply_status(reply) != NFS3_OK)
		violation("%s fails with %d", errand->call.proc->name, reply_status(reply));
	return reply_status(reply) == NFS3_OK;
}

static uint64_t
see_verifier(const writeverf3 verf)
{
	uint64_t verifier;

	memcpy(&verifier, verf, sizeof(verifier));
	files_record.verifier_changes += last_verifier != 0 && verifier != last_verifier;
	last_verifier = verifier;
	return verifier;
}

static void
expect_stable(struct file *file, struct page *page)
{
	unsigned index = (unsigned)(page - file->pages);
	const struct nas_block *block = &nas.blocks[file->object][index];

	if (block->stable != page->version || block->visible != page->version)
		violation("version %u of block %u.%u is committed, but the NAS has %u on disk",
			  page->version, file->object, index, block->stable);
	page->committed = page->version;
	page->uncommitted = false;
}

static void
on_written(struct errand *errand, struct reply *reply)
{
	const WRITE3resok *result = &reply->results.write.WRITE3res_u.resok;
	struct page *page = CONTAINER_OF(errand, struct page, write);

	if (!expect_success(errand, reply))
		return;
	page->verifier = see_verifier(result->verf);
	page->uncommitted = true;
	if (result->committed == FILE_SYNC)
		expect_stable(file_of(errand), page);
}

static void
write_page(struct file *file, struct page *page)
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
		(WRITE3args){ .file = handle_of(&file->object),
			      .offset = (uint64_t)(page - file->pages) * BLOCK_BYTES,
			      .count = BLOCK_BYTES,
			      .stable = one_in(8) ? FILE_SYNC : UNSTABLE,
			      .data = { BLOCK_BYTES, data->data } };
	client_call(&page->write);
}

static void
on_committed(struct errand *errand, struct reply *reply)
{
	struct file *file = file_of(errand);
	uint64_t verifier;

	if (!expect_success(errand, reply))
		return;
	verifier = see_verifier(reply->results.commit.COMMIT3res_u.resok.verf);
	for (struct page *page = file->pages; page < file->pages + BLOCKS; page++) {
		if (page->commit != errand)
			continue;
		page->commit = NULL;
		if (page->verifier == verifier)
			expect_stable(file, page);
		else
			write_page(file, page);
	}
}

static void
commit(struct file *file, struct errand *errand)
{
	bool needed = false;

	if (errand->phase != ERRAND_IDLE)
		return;
	for (struct page *page = file->pages; page < file->pages + BLOCKS; page++) {
		if (page->uncommitted && page->commit == NULL) {
			page->commit = errand;
			needed = true;
		}
	}
	if (!needed)
		return;
	errand->done = on_committed;
	errand->call.proc = &procs[NFS3_COMMIT];
	errand->call.args.commit = (COMMIT3args){ .file = handle_of(&file->object) };
	client_call(errand);
}

static void
on_truncated(struct errand *errand, struct reply *reply)
{
	struct file *file = file_of(errand);

	expect_success(errand, reply);
	for (struct page *page = file->pages; page < file->pages + BLOCKS; page++) {
		page->version = file->last_version;
		expect_stable(file, page);
	}
}

static bool
is_free(const struct page *page)
{
	return page->write.phase == ERRAND_IDLE && page->commit == NULL;
}

/* The emptied blocks get a version too, which travels as the mtime. */
static void
truncate_file(struct file *file)
{
	struct errand *errand = &file->truncation;

	for (unsigned i = 0; i < BLOCKS; i++)
		if (!is_free(&file->pages[i]))
			return;
	for (unsigned i = 0; i < BLOCKS; i++)
		file->pages[i].uncommitted = false;
	errand->done = on_truncated;
	errand->call.proc = &procs[NFS3_SETATTR];
	errand->call.args.setattr = (SETATTR3args){
		.object = handle_of(&file->object),
		.new_attributes = { .size.set_it = TRUE,
				    .mtime = { SET_TO_CLIENT_TIME,
					       { { ++file->last_version, 0 } } } }
	};
	client_call(errand);
}

static void
change(struct file *file)
{
	struct page *page = &file->pages[random_below(BLOCKS)];

	if (file->truncation.phase != ERRAND_IDLE)
		return;
	if (one_in(4)) {
		truncate_file(file);
	} else if (is_free(page)) {
		page->version = ++file->last_version;
		write_page(file, page);
	}
}

static void
on_read(struct errand *errand, struct reply *reply)
{
	const struct reader *reader = CONTAINER_OF(errand, struct reader, read);
	uint32_t version;

	files_record.longest_read = MAX(files_record.longest_read, clock_now() - errand->begun_at);
	if (!expect_success(errand, reply))
		return;
	memcpy(&version, reply->results.read.READ3res_u.resok.data.data_val, sizeof(version));
	if (version < reader->least)
		violation("READ gets version %u after %u was committed", version, reader->least);
}

static void
read_page(struct reader *reader, struct file *file, unsigned index)
{
	if (reader->read.phase != ERRAND_IDLE)
		return;
	reader->least = file->pages[index].committed;
	reader->read.done = on_read;
	reader->read.call.proc = &procs[NFS3_READ];
	reader->read.call.args.read =
		(READ3args){ handle_of(&file->object), (uint64_t)index * BLOCK_BYTES, BLOCK_BYTES };
	client_call(&reader->read);
}

void
files_begin(void)
{
	memset(files, 0, sizeof(files));
	memset(readers, 0, sizeof(readers));
	files_record = (struct files_record){ 0 };
	last_verifier = 0;
	for (uint32_t i = 0; i < FILES; i++)
		files[i].object = i;
}

void
files_end(void)
{
	for (struct file *file = files; file < files + FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			buffer_release(file->pages[i].write.call.record);
}

void
files_step(bool busy)
{
	struct file *file = &files[random_below(FILES)];
	unsigned choice = random_below(16);

	if (!busy)
		for (unsigned i = 0; i < FILES; i++)
			commit(&files[i], &files[i].commits[0]);
	else if (choice < COMMITS)
		commit(file, &file->commits[choice]);
	else if (choice < COMMITS + READERS)
		read_page(&readers[choice - COMMITS], file, random_below(BLOCKS));
	else if (choice >= 12)
		change(file);
}

void
files_audit(void)
{
	for (struct file *file = files; file < files + FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			expect_stable(file, &file->pages[i]);
}
