/*
 * Fuzzes the snapshot reader. It must reject a seal and snapshot or load them within the memory
 * limit, and what it loads must survive another save and load.
 *
 * The input is two bytes for the size of the seal's records, then those records, then the
 * snapshot's. frame() adds the blocks and checksums.
 */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "metacache/pack.h"
#include "metacache/snapshot.h"

/* These match the seed corpus. */
#define EXPORT_ID 7
#define NOW (1800000000 * META_SECOND)

#define LIMIT 32768

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct fuzz_saved_file {
	char *data;
	size_t size;
};

static const atomic_bool never;

static struct fuzz_saved_file
frame(const uint8_t *records, size_t size)
{
	struct fuzz_saved_file saved;
	struct packer packer = { .file = open_memstream(&saved.data, &saved.size) };

	for (size_t i = 0; i < size; i++)
		pack_number(&packer, records[i], 1);
	pack_finish(&packer);
	fclose(packer.file);
	return saved;
}

static void
look_up_all(struct meta_export *export)
{
	static const unsigned asked[] = { NFS3_GETATTR, NFS3_LOOKUP, NFS3_READLINK,
					  NFS3_READDIRPLUS, PROC_GETACL };
	static const nfs_fh3 handles[] = { { { 5, "/sets" } }, { { 4, "link" } } };

	for (size_t i = 0; i < 2 * sizeof(asked) / sizeof(asked[0]); i++) {
		struct call call = { .proc = &procs[asked[i / 2]], .caller.uid = 1 };
		struct reply reply = { 0 };
		struct meta_hints hints;

		if (proc_is_readdir(call.proc))
			call.args.readdirplus =
				(READDIRPLUS3args){ handles[i % 2], .dircount = 4096,
						    .maxcount = 4096 };
		else if (call.proc->id == PROC_GETACL)
			call.args.getacl = (GETACL3args){ handles[i % 2], ACL_MASK_ACCESS };
		else
			call.args.name = (diropargs3){ handles[i % 2], "a" };
		metacache_lookup(export, &call, &reply, &hints, NOW);
		reply_clear(&reply);
	}
}

/* Loading does not change the clock's estimate, so all inputs can share one clock. */
static struct nas_clock *
shared_clock(void)
{
	static struct nas_clock *clock;

	if (clock == NULL)
		clock = nas_clock_new();
	return clock;
}

/* Loads both files into a new cache, and frees their data. */
static struct metacache *
load(struct fuzz_saved_file seal, struct fuzz_saved_file snapshot, bool must_load)
{
	static const struct subtree_rule rule = { "sets", { true, META_FOREVER, META_FOREVER } };
	struct metacache *cache = metacache_new(LIMIT);
	struct meta_export *export = metacache_add_export(
		cache, EXPORT_ID, shared_clock(),
		(struct meta_policy){ true, META_SECOND, META_SECOND }, &rule, 1);
	struct snapshot_reader *reader = snapshot_reader_new(cache, NOW);
	FILE *files[] = { fmemopen(seal.data, seal.size, "r"),
			  fmemopen(snapshot.data, snapshot.size, "r") };
	bool sealed, loaded;

	metacache_set_root(export, &(nfs_fh3){ { 1, "/" } });
	sealed = snapshot_read_seal(reader, files[0]) == NULL;
	loaded = snapshot_read(reader, files[1], &never) == NULL;
	assert((sealed && loaded) || !must_load);
	assert(metacache_stats(cache).bytes <= LIMIT);
	snapshot_reader_free(reader);
	look_up_all(export);
	fclose(files[0]);
	fclose(files[1]);
	free(seal.data);
	free(snapshot.data);
	return cache;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_saved_file seal, snapshot;
	struct metacache *cache;
	size_t split;
	FILE *file;

	if (size < 2)
		return 0;
	split = MIN(2 + ((size_t)data[0] << 8 | data[1]), size);
	cache = load(frame(data + 2, split - 2), frame(data + split, size - split), false);

	file = open_memstream(&snapshot.data, &snapshot.size);
	snapshot_write(cache, file, NOW, &never);
	fclose(file);
	file = open_memstream(&seal.data, &seal.size);
	snapshot_write_seal(cache, file, NOW, NOW);
	fclose(file);
	metacache_free(cache);
	metacache_free(load(seal, snapshot, true));
	return 0;
}
