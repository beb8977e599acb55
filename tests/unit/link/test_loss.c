#include "tests/unit/nfs/check.h"

#include "proxy/link/loss.h"

static void
only_lasting_loss_on_one_link_is_a_fault(void **state)
{
	static const struct {
		const char *why;
		uint64_t segments, losses[2]; /* of each second */
		double others;
		bool fault;
	} rows[] = {
		{ "5%", 1000, { 50, 50 }, 0, true },
		{ "1%", 1000, { 10, 10 }, 0, false },
		{ "one burst", 1000, { 0, 500 }, 0, false },
		{ "recovered", 1000, { 500, 0 }, 0, false },
		{ "congestion", 1000, { 50, 50 }, 0.02, false },
		{ "far worse than the others", 1000, { 90, 90 }, 0.02, true },
		{ "too few packets", 199, { 50, 50 }, 0, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct packet_loss loss = { 0 };

		health_sample_loss(&loss, rows[i].segments, rows[i].losses[0]);
		health_sample_loss(&loss, 2 * rows[i].segments,
				   rows[i].losses[0] + rows[i].losses[1]);
		if (health_is_lossy(&loss, rows[i].others) != rows[i].fault)
			fail_msg("%s", rows[i].why);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_lasting_loss_on_one_link_is_a_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
