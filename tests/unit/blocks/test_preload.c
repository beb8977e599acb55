/* This test checks when the links have bandwidth to spare for a warm-up or a prefetch. */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/preload.h"
#include "proxy/lib/clock.h"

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

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(preloads_take_only_spare_bandwidth) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
