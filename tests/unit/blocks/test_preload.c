/* These tests check when a warm-up or a prefetch may start a fill, and how it ends. */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/disks.h"
#include "proxy/blocks/preload.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define DOWN (-1)

static void
preloads_take_only_spare_bandwidth(void **state)
{
	/* Each link's round trip is 1 ms, so 2 ms of data may be outstanding besides its queue. */
	static const struct {
		const char *why;
		unsigned count;
		int outstanding[4]; /* in milliseconds at the link's rate */
		bool clients_active, warm_up, prefetch;
	} rows[] = {
		{ "no link", 0, { 0 }, false, false, false },
		{ "none up", 2, { DOWN, DOWN }, false, false, false },
		{ "idle", 1, { 0 }, false, true, true },
		{ "a queue of under 60 ms", 2, { 63, 61 }, false, true, true },
		{ "longer queues", 2, { 63, 63 }, false, false, false },
		{ "the readers' only link", 1, { 0 }, true, false, true },
		{ "the only one that is up", 3, { 0, DOWN, DOWN }, true, false, true },
		{ "a queue of under 5 ms", 2, { 8, 6 }, true, false, true },
		{ "longer queues beside readers", 2, { 8, 8 }, true, false, false },
		{ "two idle of two", 2, { 0, 0 }, true, true, true },
		{ "two idle of three", 3, { 0, 0, 1 }, true, false, true },
		{ "two idle of four", 4, { 0, 0, 1, 1 }, true, false, true },
		{ "three idle of four", 4, { 0, 0, 0, 99 }, true, true, true },
	};
	static struct link links[4];
	struct linkset set = { .links = { &links[0], &links[1], &links[2], &links[3] } };

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		set.count = rows[i].count;
		for (unsigned j = 0; j < rows[i].count; j++) {
			int outstanding = rows[i].outstanding[j];

			links[j].use = outstanding == DOWN ? LINK_USE_NONE : LINK_USE_NORMAL;
			links[j].min_rtt = MILLISECOND;
			links[j].gauges[IO_CLASS_READ].rate = 1e6;
			links[j].gauges[IO_CLASS_READ].outstanding =
				outstanding == DOWN ? 0 : (uint64_t)outstanding * 1000;
		}
		if (preload_has_bandwidth(&set, PURPOSE_WARM, rows[i].clients_active) !=
			    rows[i].warm_up ||
		    preload_has_bandwidth(&set, PURPOSE_PREFETCH, rows[i].clients_active) !=
			    rows[i].prefetch)
			fail_msg("%s", rows[i].why);
	}
}

static void
start_preload(struct stage *stage, struct cache_load *load)
{
	preload_start(CONTAINER_OF(stage, struct blocks_stage, stage), load);
}

/* The router answers like this once the daemon is stopping. */
static void
stop_at_once(struct stage *stage, struct request *request)
{
	(void)stage;
	request_complete(request, OUTCOME_STOPPED);
}

static void
count_stopped(void *count, const struct load_args *args, struct load_result result)
{
	(void)args;
	assert_int_equal(result.status, LOAD_STOPPED);
	++*(unsigned *)count;
}

/* The file's atime shows that its version has settled. */
static void
insert_settled_file(struct meta_export *export, nfs_fh3 file)
{
	struct call call = { .proc = &procs[NFS3_GETATTR], .args.handle = file };
	struct reply reply = { .rpc.result = RPC_RESULT_SUCCESS };

	reply.results.getattr.GETATTR3res_u.resok.obj_attributes =
		(fattr3){ .type = NF3REG, .size = 100, .ctime = { 1000, 1 }, .atime = { 2000, 1 } };
	metacache_insert(export, &call, &reply, meta_now(), meta_now());
}

/* The fill's end frees the preload. AddressSanitizer reports any use of it afterwards. */
static void
a_fill_may_end_before_its_start_returns(void **state)
{
	static struct config_export export_config = { .name = "/data", .cache = true };
	static const struct config config = { .exports = &export_config, .export_count = 1 };
	static const struct export export = { .config = &export_config };
	static atomic_bool cancelled;
	const struct meta_policy forever = { true, META_FOREVER, META_FOREVER };
	const struct load_args args = { .caller = &(struct credential){ 0 },
					.file = { { 1, "f" } },
					.count = 100,
					.purpose = PURPOSE_WARM,
					.cancelled = &cancelled };
	struct metacache *cache = metacache_new(BLOCK_SIZE);
	struct nas_clock *clock = nas_clock_new();
	struct blocks_shared shared = { .inflight = inflight_new() };
	struct blocks_stage stage = {
		.stage = { .load = start_preload,
			   .next = &(struct stage){ .submit = stop_at_once } },
		.shared = &shared,
		.export = &export,
		.meta_export = metacache_add_export(cache, 0, clock, forever, NULL, 0),
		.nas_traffic = &(struct blocks_nas_traffic){ 0 },
	};
	struct mem_budget budget;
	unsigned stopped = 0;

	(void)state;
	mem_budget_init(&budget, CONFIG_MIN_BUFFERS);
	shared.index = index_new(BLOCK_SIZE, &budget);
	shared.labels = label_table_new(&config, &export, shared.index);
	shared.disks = disks_open(&config, shared.index, shared.labels);
	insert_settled_file(stage.meta_export, args.file);

	cache_load_start(&stage.stage, &args, count_stopped, &stopped);
	assert_int_equal(stopped, 1);
	assert_int_equal(stage.stage.background_calls, 0);
	assert_int_equal(budget.used, 0);

	index_free(shared.index);
	disks_free(shared.disks);
	label_table_free(shared.labels);
	inflight_free(shared.inflight);
	metacache_free(cache);
	nas_clock_free(clock);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(preloads_take_only_spare_bandwidth),
		cmocka_unit_test(a_fill_may_end_before_its_start_returns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
