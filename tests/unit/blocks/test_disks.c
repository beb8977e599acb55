/*
 * These tests check that a cache directory survives a restart, and that later releases can read it.
 */
#include "tests/unit/nfs/check.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/disk.h"
#include "proxy/blocks/disk_fds.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/lib/memory.h"
#include "tests/unit/blocks/test_data.h"

#define FIXTURE_DIR SOURCE_DIR "/tests/unit/blocks/format-1"

#define DATA "0000000000.data"
#define INDEX "0000000000.index"

/* The fixture in format-1/ was saved after write_items(). Never regenerate it. */
static const struct fixture_extent {
	const char *handle, *dir; /* `dir` is NULL for an unknown path */
	uint64_t offset;
	uint32_t size;
	uint64_t datasets;
	bool dropped;
} items[] = {
	{ "small", "", 0, 100, 0, false },
	{ "dropped", "sets", 0, 50, 0, true },
	{ "large", "sets/a", 0, 7, UINT64_C(1) << 63 | 1, false },
	{ "large", "sets/a", (UINT64_C(5) << 30) + 3, SEGMENT_CHUNK + 9, UINT64_C(1) << 63 | 1,
	  false },
	{ "deep", "1/2/3/4/5/6/7/8/9", BLOCK_SIZE - 1, 1, 0, false },
	{ "lost", NULL, 4096, 300, 0, false },
};

static struct config_export export_config = { .name = "/data", .cache = true };
static const struct export export = { .config = &export_config, .id = 0x81020304 };

static char cache_dir[PATH_MAX / 2];
static struct mem_budget budget;
static struct blocks_shared shared;

static const char *
path_of(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/blocks/%s", cache_dir, name);
	return path;
}

static int
make_scratch(void **state)
{
	const char *parent = getenv("TMPDIR");

	(void)state;
	snprintf(cache_dir, sizeof(cache_dir), "%s/nfsplus-test.XXXXXX",
		 parent != NULL ? parent : "/tmp");
	return mkdtemp(cache_dir) == NULL;
}

static int
remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static int
remove_scratch(void **state)
{
	(void)state;
	return nftw(cache_dir, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void
write_at(const char *name, const void *data, size_t size, off_t offset)
{
	int fd = open(path_of(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_int_equal(pwrite(fd, data, size, offset), size);
	close(fd);
}

static void
copy_fixture(void)
{
	static const char *const sources[] = { FIXTURE_DIR "/format", FIXTURE_DIR "/" DATA,
					       FIXTURE_DIR "/" INDEX };
	char data[4 * SEGMENT_PAGE];

	assert_int_equal(mkdir(path_of(""), 0700), 0);
	for (size_t i = 0; i < COUNT(sources); i++) {
		int fd = open(sources[i], O_RDONLY | O_CLOEXEC);
		ssize_t size = read(fd, data, sizeof(data));

		assert_true(size > 0);
		close(fd);
		write_at(strrchr(sources[i], '/') + 1, data, (size_t)size, 0);
	}
}

static void
wait_for_disks(void)
{
	uint64_t barrier = disks_barrier(shared.disks);
	int64_t until = clock_now() + MINUTE;

	while (!disks_barrier_passed(shared.disks, barrier)) {
		assert_true(clock_now() < until);
		usleep(1000);
	}
}

static void
open_cache(const char *state)
{
	static char *dirs[] = { cache_dir };
	static const struct config config = { .exports = &export_config,
					      .export_count = 1,
					      .dirs = { dirs, 1 },
					      .disk_size = 16 << 20 };

	mem_budget_init(&budget, CONFIG_MIN_BUFFERS);
	shared.index = index_new(BLOCK_SIZE, &budget);
	shared.labels = label_table_new(&config, &export, shared.index);
	shared.disks = disks_open(&config, shared.index, shared.labels);
	wait_for_disks();
	assert_string_equal(disks_stats(shared.disks, 0).state, state);
}

static void
free_cache(void)
{
	index_free(shared.index);
	disks_free(shared.disks);
	label_table_free(shared.labels);
}

static void
close_cache(void)
{
	assert_true(disks_stop(shared.disks));
	free_cache();
}

/*
 * This uses the daemon's own hashes of the key and the version, because those are part of the
 * format.
 */
static struct fill_spec
fill_spec_for(const struct fixture_extent *item)
{
	nfs_fh3 handle = { { (u_int)strlen(item->handle), (char *)item->handle } };
	fattr3 attributes = { .fileid = handle.data.data_len,
			      .size = UINT64_C(6) << 30,
			      .mtime = { 1700000000, 1 },
			      .ctime = { 1700000002, 3 } };
	struct file_view view = { .digest = item->dir != NULL ? path_digest_of_path(item->dir)
							      : PATH_DIGEST_UNKNOWN };

	return (struct fill_spec){ .range = { label_file_key(&export, &handle),
					      label_file_version(&attributes), item->offset,
					      item->size },
				   .label = label_from_view(shared.labels, &export, &view),
				   .datasets = item->datasets,
				   .fill_id = ++shared.fill_serial };
}

static void
write_items(void)
{
	for (const struct fixture_extent *item = items; item < items + COUNT(items); item++) {
		struct fill_spec spec = fill_spec_for(item);
		struct buffer *buffer = must(buffer_new(item->size));
		struct fill_data fill_data = { .buffer = buffer,
					       .data = buffer->data,
					       .size = item->size };
		struct fill_reservation reservation;

		write_expected_bytes(spec.range, buffer->data);
		assert_int_equal(admit_reserve(shared.index, &spec, msec32_now(), &reservation),
				 RESERVE_OK);
		assert_true(admit_data(&shared, &reservation, fill_data, EVICT_IDLE));
		buffer_release(buffer);
		wait_for_disks();
		if (item->dropped)
			index_invalidate_file(shared.index, spec.range.file, 1);
	}
	wait_for_disks();
}

/*
 * Returns ENOENT if the bytes are not in the index, and otherwise the result of disk_read_sync().
 */
static int
read_part(const struct fixture_extent *item, uint32_t from, uint32_t size)
{
	struct fill_spec spec = fill_spec_for(item);
	struct cache_range part = { spec.range.file, spec.range.version, item->offset + from,
				    size };
	struct buffer *buffer;
	struct read_plan plan;
	char *data;
	int error;

	/* A label with an unknown path leaves the file's own label unchanged. */
	read_plan_make(shared.index, part, &(struct file_label){ .digest = PATH_DIGEST_UNKNOWN },
		       msec32_now(), &plan);
	if (plan.status != PLAN_FOUND)
		return ENOENT;
	assert_true(plan.count == 1 && plan.on_disk);
	buffer = must(buffer_new(disk_read_buffer_size(from, size)));
	error = disk_read_sync(&plan.pieces[0].location, from, size, buffer, &data);
	assert_true(error != 0 ? data == NULL : has_expected_bytes(part, data));
	buffer_release(buffer);
	read_plan_clear(&plan);
	return error;
}

static void
assert_all_items_cached(void)
{
	assert_int_equal(shared.index->files, 4);
	for (const struct fixture_extent *item = items; item < items + COUNT(items); item++) {
		struct fill_spec spec = fill_spec_for(item);
		struct locked_shard locked;

		assert_int_equal(read_part(item, 0, item->size), item->dropped ? ENOENT : 0);
		if (item->dropped)
			continue;
		assert_int_equal(read_part(item, 0, 1), 0);
		assert_int_equal(read_part(item, item->size - 1, 1), 0);
		locked = index_lock_file(shared.index, spec.range.file);
		assert_int_equal(locked.file->datasets, item->datasets);
		assert_true(path_digest_equal(locked.file->label.digest, spec.label.digest));
		index_unlock_file(&locked);
	}
	assert_int_equal(disks_stats(shared.disks, 0).errors, 0);
}

static void
what_is_written_is_there_after_a_restart(void **state)
{
	(void)state;
	open_cache("up");
	write_items();
	close_cache();
	open_cache("up");
	assert_all_items_cached();
	close_cache();
}

static void
format_1_loads_whole(void **state)
{
	(void)state;
	copy_fixture();
	for (int run = 0; run < 2; run++) {
		open_cache("up");
		assert_all_items_cached();
		close_cache();
	}
}

static void
damage_costs_only_what_it_touches(void **state)
{
	const struct fixture_extent *large = &items[3];

	(void)state;
	copy_fixture();
	write_at(INDEX, "damage", 6, 0);
	write_at(DATA, "damage", 6, SEGMENT_PAGE);
	open_cache("up");
	assert_int_equal(read_part(&items[0], 0, 1), ENOENT);
	assert_int_equal(read_part(large, SEGMENT_CHUNK, 9), 0);
	assert_int_equal(read_part(large, 0, 1), EBADMSG);
	assert_int_equal(read_part(large, 0, 1), ENOENT);
	assert_int_equal(read_part(&items[2], 0, items[2].size), 0);
	assert_int_equal(disks_stats(shared.disks, 0).errors, 1);
	close_cache();
}

static void
a_later_format_is_left_alone(void **state)
{
	static const off_t digit = sizeof("NFS+ block cache, format ") - 1;

	(void)state;
	copy_fixture();
	write_at("format", "2", 1, digit);
	open_cache("failed");
	assert_int_equal(shared.index->files, 0);
	close_cache();
	write_at("format", "1", 1, digit);
	open_cache("up");
	assert_all_items_cached();
	close_cache();
}

static bool
is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static void
a_removed_segment_is_closed(void **state)
{
	struct disk *disk;
	int fd;

	(void)state;
	copy_fixture();
	open_cache("up");
	disk = shared.disks->disk[0];
	fd = disk_fds_get(disk, 0);
	disk_fds_put(disk, 0, fd);
	assert_true(is_open(fd));
	for (const struct fixture_extent *item = items; item < items + COUNT(items); item++)
		index_invalidate_file(shared.index, fill_spec_for(item).range.file, 1);
	wait_for_disks();
	assert_true(disks_stop(shared.disks));
	assert_int_equal(access(path_of(DATA), F_OK), -1);
	assert_false(is_open(fd));
	free_cache();
}

/* Returns a descriptor that is in use, after checking that it leads to the file of `number`. */
static int
get_segment(struct disk *disk, uint32_t number)
{
	int fd = disk_fds_get(disk, number);
	uint32_t found;

	assert_int_equal(pread(fd, &found, sizeof(found), 0), sizeof(found));
	assert_int_equal(found, number);
	return fd;
}

static void
descriptors_are_shared_and_never_closed_in_use(void **state)
{
	struct disk disk = { 0 };
	char name[SEGMENT_NAME_SIZE];
	struct rlimit limit;
	int fd, other;

	(void)state;
	assert_int_equal(mkdir(path_of(""), 0700), 0);
	for (uint32_t number = 0; number < 3; number++)
		write_at(segment_name(name, number, "data"), &number, sizeof(number), 0);
	disk.dir_fd = open(path_of(""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* This leaves two slots, so segments 0 and 2 compete for one. */
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	disk.fds = disk_fds_new(limit.rlim_cur / 16);

	fd = get_segment(&disk, 0);
	assert_int_equal(get_segment(&disk, 0), fd);
	disk_fds_put(&disk, 0, fd);
	other = get_segment(&disk, 2);
	disk_fds_put(&disk, 2, other);
	assert_false(is_open(other));
	disk_fds_forget_all(&disk);
	assert_true(is_open(fd));
	disk_fds_put(&disk, 0, fd);
	assert_false(is_open(fd));

	disk_fds_put(&disk, 0, get_segment(&disk, 0));
	fd = get_segment(&disk, 2);
	disk_fds_put(&disk, 2, fd);
	disk_fds_forget(&disk, 0);
	disk_fds_trim(&disk, clock_now());
	assert_true(is_open(fd));
	disk_fds_trim(&disk, clock_now() + MINUTE);
	assert_false(is_open(fd));

	assert_int_equal(disk_fds_get(&disk, 3), -1);
	assert_int_equal(errno, ENOENT);
	disk_fds_free(disk.fds);
	close(disk.dir_fd);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, make_scratch, remove_scratch)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(what_is_written_is_there_after_a_restart),
		IN_SCRATCH(format_1_loads_whole),
		IN_SCRATCH(damage_costs_only_what_it_touches),
		IN_SCRATCH(a_later_format_is_left_alone),
		IN_SCRATCH(a_removed_segment_is_closed),
		IN_SCRATCH(descriptors_are_shared_and_never_closed_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
