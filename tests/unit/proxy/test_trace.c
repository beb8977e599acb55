#include "tests/unit/nfs/check.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/base/memory.h"
#include "proxy/trace/profile.h"
#include "proxy/trace/ranking.h"
#include "proxy/trace/sightings.h"
#include "proxy/trace/tap.h"

#define RACED_CALLS 200000

/* A hit of 10 bytes that takes 3 ns, with its number as its offset. */
static void
offer(struct tap *tap, uint64_t number)
{
	static char handle[] = "file";
	struct request request = { .call.proc = &procs[NFS3_READ], .trace.source = SOURCE_MEMORY };

	request.call.args.read = (READ3args){ { { sizeof(handle), handle } }, number, 10 };
	reply_set_status(&request.reply, NFS3_OK);
	request.reply.results.read.READ3res_u.resok.count = 10;
	tap_offer(tap, NULL, &request, 1, 4);
}

static void
a_full_ring_keeps_the_sums_of_what_it_drops(void **state)
{
	struct tap *tap = tap_new(NULL);
	struct sums lost;

	(void)state;
	offer(tap, 0);
	assert_null(tap_peek(tap));
	tap_set(tap, true, TAP_NEVER);
	for (uint64_t i = 0; i < TAP_SLOTS + 5; i++)
		offer(tap, i);
	lost = tap_take_loss(tap, NFS3_READ);
	assert_memory_equal(&lost, (&(struct sums){ 5, 5, 50, 15, 3 }), sizeof(lost));
	assert_int_equal(tap_peek(tap)->offset, 0);

	offer(tap, 0);
	tap_set(tap, false, TAP_NEVER);
	tap_set(tap, true, TAP_NEVER);
	assert_null(tap_peek(tap));
	assert_int_equal(tap_take_loss(tap, NFS3_READ).calls, 0);
	tap_free(tap);
}

static void *
offer_many(void *tap)
{
	for (uint64_t i = 1; i <= RACED_CALLS; i++)
		offer(tap, i);
	return NULL;
}

static void
each_call_of_another_thread_is_seen_in_order_or_counted(void **state)
{
	struct tap *tap = tap_new(NULL);
	uint64_t calls = 0, last = 0;
	const struct trace_event *event;
	pthread_t worker;

	(void)state;
	tap_set(tap, true, TAP_NEVER);
	assert_int_equal(pthread_create(&worker, NULL, offer_many, tap), 0);
	while (calls < RACED_CALLS) {
		for (; (event = tap_peek(tap)) != NULL; tap_pop(tap), calls++) {
			assert_true(event->offset > last);
			last = event->offset;
		}
		calls += tap_take_loss(tap, NFS3_READ).calls;
	}
	pthread_join(worker, NULL);
	assert_int_equal(calls + tap_take_loss(tap, NFS3_READ).calls, RACED_CALLS);
	assert_null(tap_peek(tap));
	tap_free(tap);
}

static void
dropped_calls_count_by_procedure_and_for_no_user(void **state)
{
	struct profile *profile = profile_new();
	json_int_t total, reads, hits;
	json_t *report;

	(void)state;
	profile_add_dropped(profile, NFS3_READ, (struct sums){ 5, 4, 50, 15, 3 });
	report = profile_report(profile);
	assert_int_equal(json_unpack(report, "{s:{s:I}, s:[{s:I, s:I}!], s:[!]}", "total", "calls",
				     &total, "procedures", "calls", &reads, "hits", &hits, "users"),
			 0);
	assert_true(total == 5 && reads == 5 && hits == 4);
	json_decref(report);
	profile_free(profile);
}

static void
a_busy_latecomer_leads_a_full_ranking(void **state)
{
	struct ranking *ranking = NEW(struct ranking);
	struct sums one = { .calls = 1 };
	uint64_t key = 1;

	(void)state;
	while (key < UINT64_C(4) * RANKING_ROWS)
		ranking_add(ranking, key++, (struct sums){ .calls = 5 });
	for (unsigned round = 0; round < 200; round++) {
		ranking_add(ranking, 0, one);
		for (unsigned i = 0; i < 1000; i++)
			ranking_add(ranking, key++, one);
	}
	assert_true(ranking->overflowed);
	assert_int_equal(ranking_sort(ranking), RANKING_ROWS);
	assert_int_equal(ranking->rows[0].key, 0);
	assert_in_range(ranking->rows[0].sums.calls, 190, 200);
	ranking_clear(ranking);
	free(ranking);
}

static void
a_directory_in_use_outlasts_a_flood_of_names(void **state)
{
	struct sightings *sightings = sightings_new();
	uint64_t last = UINT64_C(2) * SIGHTINGS_MAX;
	char name[32];

	(void)state;
	sightings_note(sightings, 7, 1, 99, "folder");
	for (uint64_t key = 2; key <= last; key++) {
		snprintf(name, sizeof(name), "%lu", (unsigned long)key);
		sightings_note(sightings, 7, key, 1, name);
		assert_non_null(sightings_find(sightings, 7, 1));
	}
	assert_null(sightings_find(sightings, 7, 2));
	assert_null(sightings_find(sightings, 8, 1));
	assert_int_equal(sightings_find_name(sightings, 7, 1, name)->key, last);
	sightings_note(sightings, 7, last, 1, "renamed");
	assert_null(sightings_find_name(sightings, 7, 1, name));
	sightings_free(sightings);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_ring_keeps_the_sums_of_what_it_drops),
		cmocka_unit_test(each_call_of_another_thread_is_seen_in_order_or_counted),
		cmocka_unit_test(dropped_calls_count_by_procedure_and_for_no_user),
		cmocka_unit_test(a_busy_latecomer_leads_a_full_ranking),
		cmocka_unit_test(a_directory_in_use_outlasts_a_flood_of_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
