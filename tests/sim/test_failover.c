/*
 * Runs the router, the write stages and link health through seeded schedules of faults.
 * NFSPLUS_SIM_SEED runs one schedule with a trace, and NFSPLUS_SIM_SCHEDULES sets the number of
 * schedules.
 */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>

#include "proxy/config/config.h"
#include "proxy/link/conn_health.h"
#include "proxy/link/rpc_task.h"
#include "tests/sim/sim_client.h"
#include "tests/sim/sim_faults.h"
#include "tests/sim/sim_files.h"
#include "tests/sim/sim_host.h"
#include "tests/sim/sim_names.h"
#include "tests/sim/sim_nas.h"
#include "tests/sim/sim_network.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SCHEDULES 400
#else
#define SCHEDULES 3000
#endif

/* This covers the longest hold-down, plus the fence of an abandoned call that the NAS dropped. */
#define RECOVERY_LIMIT (10 * MINUTE + MAX_RETRANS_TIMEOUT)

#define LARGEST_CALL (BLOCK_BYTES + 512)

static unsigned links;

static void
run_step(bool busy)
{
	sim_step();
	sim_faults_step();
	sim_files_step(busy);
	if (busy)
		sim_names_step();
	sim_client_step();
	sim_network_step();
	sim_host_step();
}

static void
work_for(int64_t span)
{
	for (int64_t end = clock_now() + span; clock_now() < end;)
		run_step(true);
}

static void
begin_schedule(unsigned link_count, bool may_idle_links)
{
	links = link_count;
	sim_nas_begin();
	sim_network_begin();
	if (one_in(3))
		wires[1].node = wires[0].node;
	sim_host_begin(links, may_idle_links);
	sim_faults_begin(links);
	sim_files_begin();
	sim_names_begin();
	work_for(random_span(200 * MILLISECOND, SECOND));
}

/*
 * Runs until everything has recovered, and then checks the NAS's contents. Two idle steps in a row
 * show that nothing is left to commit.
 */
static void
settle_and_verify(void)
{
	int64_t deadline = clock_now() + RECOVERY_LIMIT;
	unsigned idle_steps = 0;

	while (idle_steps < 2 && clock_now() < deadline && sim_failure() == NULL) {
		run_step(false);
		if (sim_faults_are_over() && sim_client_oldest() == NULL &&
		    sim_network_is_quiet() && !sim_host_has_fences() &&
		    sim_host_links_up() == links)
			idle_steps++;
		else
			idle_steps = 0;
	}
	if (sim_client_oldest() != NULL)
		sim_fail("%s never completes", sim_client_oldest()->call.proc->name);
	if (sim_host_has_fences())
		sim_fail("a fence never ends");
	if (sim_host_links_up() < links)
		sim_fail("a link never comes back");
	if (sim_files_stats.verifier_changes > 0 && !sim_faults_allow_new_verifier())
		sim_fail("the verifier changes without cause");
	sim_files_verify();
	sim_names_verify();
}

static void
any_faults(void)
{
	begin_schedule(1 + random_below(MAX_LINKS), true);
	for (unsigned count = 1 + random_below(8); count > 0; count--) {
		enum sim_fault fault = random_below(FAULT_COUNT);

		sim_faults_inject(fault, random_span(0, one_in(8) ? 15 * SECOND : 4 * SECOND));
		work_for(random_span(0, one_in(2) ? 200 * MILLISECOND : 3 * SECOND));
	}
	settle_and_verify();
}

/*
 * A slow NAS must cause no failover. Delays that range from zero to beyond link_timeout are left to
 * any_faults(), because by chance they can look exactly like a hung node.
 */
static void
slow_nas(void)
{
	int64_t duration, delay = random_span(LINK_TIMEOUT / 4, 10 * SECOND);
	bool disks_only = one_in(3);

	begin_schedule(1 + random_below(MAX_LINKS), true);
	work_for(LINK_TIMEOUT);
	duration = random_span(SECOND, 30 * SECOND);
	if (!disks_only && one_in(2))
		sim_network_set_delay(delay, delay + delay / 5);
	else if (!disks_only)
		sim_network_set_delay(LINK_TIMEOUT / 4, LINK_TIMEOUT - 10 * STEP);
	sim_faults_inject(disks_only ? FAULT_SLOW_DISKS : FAULT_SLOW_NAS, duration);
	work_for(duration);
	settle_and_verify();
	if (traffic.abandoned > 0)
		sim_fail("%u calls are abandoned", traffic.abandoned);
	/* One link can look fast until its probes are late too, so allow a few extra hedges. */
	if (traffic.hedged_bytes > traffic.bytes / 20 + (WORKERS + READERS) * LARGEST_CALL)
		sim_fail("hedges add %" PRIu64 " bytes to %" PRIu64, traffic.hedged_bytes,
			 traffic.bytes);
	if (sim_files_stats.verifier_changes > 0)
		sim_fail("the verifier changes");
}

/*
 * A frozen NAS has dropped nothing, and would still execute any abandoned call. When it resumes, it
 * may answer probes long before its disks have caught up.
 */
static void
frozen_nas(void)
{
	int64_t duration = random_span(MINUTE, 3 * MINUTE);
	int64_t backlog = one_in(3) ? 0 : random_span(0, 50 * SECOND);

	begin_schedule(1 + random_below(MAX_LINKS), true);
	if (one_in(4))
		sim_host_set_link_timeout(10 * MINUTE);
	work_for(LINK_TIMEOUT);
	sim_network_set_delay(duration + backlog, duration + backlog);
	sim_faults_inject(FAULT_SLOW_NAS, duration);
	sim_faults_inject(FAULT_SLOW_DISKS, duration + backlog);
	work_for(duration);
	settle_and_verify();
	if (traffic.abandoned > 0)
		sim_fail("%u calls are abandoned", traffic.abandoned);
}

static void
slow_or_frozen_nas(void)
{
	if (one_in(5))
		frozen_nas();
	else
		slow_nas();
}

/* A node or a wire holds calls for up to minutes, and the daemon may restart meanwhile. */
static void
long_stall(void)
{
	bool node = one_in(2);
	int64_t duration = random_span(5 * SECOND, one_in(4) ? 5 * MINUTE : 30 * SECOND);

	begin_schedule(2 + random_below(MAX_LINKS - 1), true);
	sim_faults_inject(node ? FAULT_STALL : FAULT_PAUSE, duration);
	work_for(random_span(0, 5 * SECOND));
	if (one_in(3))
		sim_faults_inject(one_in(2) ? FAULT_CRASH : FAULT_ORDERLY_RESTART, 0);
	work_for(random_span(0, 10 * SECOND));
	settle_and_verify();
}

/* Combines a late copy, a slow LOOKUP and a recreated name, which any_faults() seldom does. */
static void
slow_lookups(void)
{
	begin_schedule(2, true);
	sim_network_set_delay(SECOND, 2 * QUEUE_TIME);
	sim_faults_inject(FAULT_SLOW_DISKS, MINUTE / 2);
	for (int i = 0; i < 6; i++) {
		work_for(random_span(SECOND, 2 * QUEUE_TIME));
		sim_faults_inject(FAULT_RESET, 0);
	}
	settle_and_verify();
}

static void
one_link_cut(void)
{
	int64_t duration = random_span(SECOND, 8 * SECOND);

	begin_schedule(MAX_LINKS, false);
	work_for(LINK_TIMEOUT);
	sim_faults_inject(FAULT_CUT, duration);
	work_for(duration);
	memset(traffic.answered, 0, sizeof(traffic.answered));
	work_for(5 * SECOND);
	for (unsigned wire = 0; wire < links; wire++)
		if (traffic.answered[wire] == 0)
			sim_fail("wire %u carries nothing in the 5 s after the cut ends", wire);
	settle_and_verify();
	if (sim_files_stats.longest_read > 300 * MILLISECOND)
		sim_fail("a READ takes %.2f s", clock_seconds(sim_files_stats.longest_read));
}

/* Brief cuts make the links suspect, and eventually cause hold-downs. */
static void
dropped_calls_on_flapping_links(void)
{
	begin_schedule(1 + random_below(MAX_LINKS), true);
	sim_faults_inject(FAULT_FORGOTTEN_REPLIES, 2 * SECOND);
	work_for(2 * SECOND);
	for (int64_t end = clock_now() + MINUTE + 15 * SECOND; clock_now() < end;) {
		if (one_in(5 * SECOND / STEP) && sim_faults_are_over())
			sim_faults_inject(FAULT_CUT, 600 * MILLISECOND);
		run_step(false);
	}
	/* A call may rightly still wait for the fence of a copy abandoned during a cut. */
	if (sim_client_oldest() != NULL && !sim_host_has_fenced_call())
		sim_fail("%s waits for well over a minute", sim_client_oldest()->call.proc->name);
	settle_and_verify();
}

static uint64_t
env_number(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text != NULL ? strtoull(text, NULL, 10) : fallback;
}

/* Runs the seeds whose last decimal digit is in the given range. Returns how many of them fail. */
static unsigned
count_failures(void (*scenario)(void), unsigned first_digit, unsigned last_digit, bool print)
{
	uint64_t only = env_number("NFSPLUS_SIM_SEED", 0);
	uint64_t last = only != 0 ? only : env_number("NFSPLUS_SIM_SCHEDULES", SCHEDULES);
	unsigned failures = 0;

	for (uint64_t seed = only != 0 ? only : 1; seed <= last; seed++) {
		if (seed % 10 < first_digit || seed % 10 > last_digit)
			continue;
		sim_begin(seed, only != 0);
		scenario();
		sim_host_end();
		sim_client_end();
		sim_files_end();
		sim_network_end();
		if (sim_failure() != NULL && failures++ < 10 && print)
			print_error("NFSPLUS_SIM_SEED=%" PRIu64 ": %s\n", seed, sim_failure());
	}
	return failures;
}

static void
run_schedules(void (*scenario)(void), unsigned first_digit, unsigned last_digit)
{
	unsigned failures = count_failures(scenario, first_digit, last_digit, true);

	if (failures > 0)
		fail_msg("%u schedules failed", failures);
}

static void
no_fault_schedule_is_visible_to_the_client(void **state)
{
	(void)state;
	run_schedules(any_faults, 0, 5);
}

static void
no_stall_undoes_an_acknowledged_call(void **state)
{
	(void)state;
	run_schedules(long_stall, 6, 6);
}

/* This shows that the long_stall() schedules can detect a missing fence. */
static void
stalls_do_harm_without_fences(void **state)
{
	unsigned failures;

	(void)state;
	if (getenv("NFSPLUS_SIM_SEED") != NULL)
		return;
	sim_host_set_write_fence(0);
	failures = count_failures(long_stall, 6, 6, false);
	sim_host_set_write_fence(CONFIG_FOREVER);
	print_message("%u schedules fail with write_fence = 0\n", failures);
	assert_true(failures > 0);
}

static void
a_stale_lookup_result_is_not_acted_on(void **state)
{
	(void)state;
	run_schedules(slow_lookups, 7, 7);
}

static void
a_slow_nas_causes_no_failover(void **state)
{
	(void)state;
	run_schedules(slow_or_frozen_nas, 8, 8);
}

static void
a_cut_link_is_left_and_rejoined_in_time(void **state)
{
	(void)state;
	run_schedules(one_link_cut, 9, 9);
}

static void
a_dropped_call_waits_no_longer_on_a_flapping_link(void **state)
{
	(void)state;
	run_schedules(dropped_calls_on_flapping_links, 9, 9);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_fault_schedule_is_visible_to_the_client),
		cmocka_unit_test(no_stall_undoes_an_acknowledged_call),
		cmocka_unit_test(stalls_do_harm_without_fences),
		cmocka_unit_test(a_stale_lookup_result_is_not_acted_on),
		cmocka_unit_test(a_slow_nas_causes_no_failover),
		cmocka_unit_test(a_cut_link_is_left_and_rejoined_in_time),
		cmocka_unit_test(a_dropped_call_waits_no_longer_on_a_flapping_link),
	};

	/* Seed the XID counter now, so that it does not consume a schedule's random number. */
	rpc_task_new_xid();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
