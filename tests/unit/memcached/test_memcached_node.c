/* Tests the placement of keys on memcached nodes, and the estimates of how full a node is. */

#include <arpa/inet.h>

#include "proxy/lib/clock.h"
#include "proxy/memcached/memcached_probe.h"
#include "tests/unit/nfs/check.h"

#define KEYS 20000
#define MIB (UINT64_C(1) << 20)

static struct memcached memcached = { .lock = PTHREAD_MUTEX_INITIALIZER, .wakeup_pending = true };

static struct memcached_node *
add_node(unsigned number)
{
	union address address = { .v4 = { .sin_family = AF_INET,
					  .sin_port = htons(11211),
					  .sin_addr.s_addr = htonl(0xc0000200 + number) } };

	return memcached_node_add(&memcached, &address);
}

static struct memcached_node *
owner_of(unsigned key)
{
	char text[32];

	snprintf(text, sizeof(text), "data:{%u}:0", key);
	return memcached_node_for_key(&memcached, text, NULL);
}

static int
set_up(void **state)
{
	(void)state;
	for (unsigned i = 0; i < 20; i++)
		add_node(i);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	while (memcached.node_count > 0) {
		memcached_node_remove(&memcached, memcached.nodes[--memcached.node_count]);
		free(memcached.nodes[memcached.node_count]);
	}
	return 0;
}

static void
keys_spread_evenly_and_a_hash_tag_keeps_them_together(void **state)
{
	unsigned counts[20] = { 0 };

	(void)state;
	for (unsigned key = 0; key < KEYS; key++)
		counts[owner_of(key)->index]++;
	for (unsigned i = 0; i < 20; i++)
		assert_in_range(counts[i], 880, 1120);
	assert_ptr_equal(memcached_node_for_key(&memcached, "other:{7}:6", NULL), owner_of(7));
	assert_ptr_equal(memcached_node_for_key(&memcached, "7", NULL), owner_of(7));
}

/* A change here moves the keys of a running fleet. */
static void
the_placement_is_that_of_formats_md(void **state)
{
	char owners[64] = "";

	(void)state;
	for (unsigned key = 0; key < 8; key++)
		snprintf(owners + strlen(owners), 8, "%u ", owner_of(key)->index);
	assert_string_equal(owners, "11 3 8 12 3 19 1 12 ");
}

static void
a_node_that_joins_or_fails_moves_only_its_own_share(void **state)
{
	static struct memcached_node *before[KEYS];
	struct memcached_node *joined;
	int64_t began_at = clock_now();
	unsigned moved = 0;

	(void)state;
	for (unsigned key = 0; key < KEYS; key++)
		before[key] = owner_of(key);
	joined = add_node(20);
	for (unsigned key = 0; key < KEYS; key++) {
		assert_true(owner_of(key) == before[key] || owner_of(key) == joined);
		moved += owner_of(key) == joined;
	}
	assert_in_range(moved, 830, 1070);

	memcached_node_report_failure(&memcached, joined, joined->generation, KV_DOWN, "");
	for (unsigned key = 0; key < KEYS; key++)
		assert_ptr_equal(owner_of(key), before[key]);
	assert_true(joined->info.health.hold_down_until > began_at);
	joined->info.health.hold_down_until += HOUR; /* a slow machine may have outlasted it */
	memcached_node_set_state(&memcached, joined, KV_UP, "");
	assert_int_equal(memcached.nodes_in_use, 20); /* it is held down */
	joined->info.health.hold_down_until = 0;
	memcached_node_set_state(&memcached, joined, KV_UP, "");
	assert_int_equal(memcached.nodes_in_use, 21);
}

static void
a_removed_node_is_reused_with_new_connections(void **state)
{
	struct memcached_node *node = memcached.nodes[3];
	unsigned generation = node->generation;

	(void)state;
	node->usage.used = node->usage.limit = 1;
	memcached_node_remove(&memcached, node);
	assert_ptr_equal(add_node(99), node);
	assert_string_equal(node->info.name, "192.0.2.99:11211");
	assert_true(memcached_node_fullness(node) == 0);
	memcached_node_report_failure(&memcached, node, generation, KV_DOWN, "the old server");
	assert_true(memcached_node_is_in_use(&memcached, node));
}

static void
stats_say_how_full_and_how_busy_a_node_is(void **state)
{
	/* The node has 100 MiB of memory. Sizes are in MiB, as is a page. */
	static const struct {
		uint64_t pages, free_pages, on_disk, keys, backlog, item_age, sent;
		unsigned percent;
		bool busy;
	} cases[] = {
		{ 1002, 500, 499, 1, 0, 0, 0, 50, false },
		{ 1002, 500, 499, 1, 0, 0, 20, 52, false }, /* sent since the last stats */
		{ 1002, 500, 439, 1, 60, 0, 0, 50, true },
		{ 1002, 500, 469, 1, 30, 0, 30, 53, true },
		{ 1002, 2, 499, 1, 0, 0, 0, 50, true },              /* compaction lags */
		{ 1002, 500, 409, 1, 90, UINT32_MAX, 0, 50, false }, /* keeps its memory full */
		{ 1002, 700, 300, 45, 0, 0, 0, 90, false },          /* the keys fill its memory */
		{ 0, 0, 0, 0, 60, 0, 0, 80, false },                 /* has no disk */
	};
	struct memcached_node *node = memcached.nodes[0];

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct memcached_stats stats = {
			.limit_maxbytes = 100 * MIB,
			.bytes = (cases[i].pages + cases[i].backlog) * MIB, /* with dropped pages */
			.extstore_limit_maxbytes = cases[i].pages * MIB,
			.extstore_pages_free = cases[i].free_pages,
			.extstore_pages_used = cases[i].pages - cases[i].free_pages,
			.extstore_bytes_used = cases[i].on_disk * MIB,
			.small_items = cases[i].keys * MIB,
			.large_items = cases[i].backlog * MIB,
			.ext_item_age = cases[i].item_age,
		};

		memcached_stats_to_usage(&stats, &node->usage);
		node->bytes_sent = cases[i].sent * MIB;
		assert_int_equal((unsigned)(memcached_node_fullness(node) * 100 + 0.4),
				 cases[i].percent);
		assert_int_equal(memcached_node_is_busy(node), cases[i].busy);
	}
}

static void
a_node_is_out_of_pages_once_compaction_has_had_its_time(void **state)
{
	/* Each is the answer to a probe. A page of 256 MiB is given 5 s more than the usual 2. */
	static const struct {
		int64_t second;
		uint64_t free_pages;
		bool is_out_of_pages;
	} answers[] = {
		{ 100, 2, false }, { 107, 1, false }, { 108, 2, true },  { 109, 0, true },
		{ 110, 3, false }, { 120, 2, false }, { 127, 2, false }, { 128, 2, true },
	};
	struct memcached_probe probe = { 0 };

	(void)state;
	for (size_t i = 0; i < sizeof(answers) / sizeof(answers[0]); i++) {
		int64_t now = answers[i].second * SECOND;

		probe.stats = (struct memcached_stats){
			.extstore_limit_maxbytes = 256 * MIB * 100,
			.extstore_pages_free = answers[i].free_pages,
			.extstore_pages_used = 100 - answers[i].free_pages,
		};
		assert_int_equal(memcached_probe_is_out_of_pages(&probe, now),
				 answers[i].is_out_of_pages);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(keys_spread_evenly_and_a_hash_tag_keeps_them_together),
		TEST(the_placement_is_that_of_formats_md),
		TEST(a_node_that_joins_or_fails_moves_only_its_own_share),
		TEST(a_removed_node_is_reused_with_new_connections),
		TEST(stats_say_how_full_and_how_busy_a_node_is),
		TEST(a_node_is_out_of_pages_once_compaction_has_had_its_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
