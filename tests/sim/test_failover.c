/*
 * Runs the router and link health through seeded schedules of faults. NFSPLUS_SIM_SEED runs one
 * schedule with a trace, and NFSPLUS_SIM_SCHEDULES sets how many there are.
 */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>

#include "proxy/config/config.h"
#include "proxy/link/exchange.h"
#include "proxy/link/patience.h"
#include "tests/sim/client.h"
#include "tests/sim/faults.h"
#include "tests/sim/files.h"
#include "tests/sim/host.h"
#include "tests/sim/names.h"
#include "tests/sim/nas.h"
#include "tests/sim/network.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SCHEDULES 400
#else
#define SCHEDULES 3000
#endif

/* Enough for the longest hold, and for the fence of an abandoned call that the NAS has forgotten.
 */
#define RECOVERY_LIMIT (10 * MINUTE + MAX_PATIENCE)

#define LARGEST_CALL (BLOCK_BYTES + 512)

static unsigned links;

static void
step(bool busy)
{
	world_step();
	faults_step();
	files_step(busy);
	if (busy)
		names_step();
	client_step();
	network_step();
	host_step();
}

static void
work_for(int64_t span)
{
	for (int64_t end = clock_now() + span; clock_now() < end;)
		step(true);
}

static void
begin(unsigned link_count, bool may_idle_links)
{
	links = link_count;
	nas_begin();
	network_begin();
	if (one_in(3))
		wires[1].node = wires[0].node;
	host_begin(links, may_idle_links);
	faults_begin(links);
	files_begin();
	names_begin();
	work_for(random_span(200 * MILLISECOND, SECOND));
}

/* A step that leaves no call under way has found nothing to commit either. */
static void
settle(void)
{
	int64_t deadline = clock_now() + RECOVERY_LIMIT;
	unsigned calm_steps = 0;

	while (calm_steps < 2 && clock_now() < deadline && world_violation() == NULL) {
		step(false);
		if (faults_are_over() && client_oldest() == NULL && network_is_quiet() &&
		    !host_has_fences() && host_links_up() == links)
			calm_steps++;
		else
			calm_steps = 0;
	}
	if (client_oldest() != NULL)
		violation("%s never completes", client_oldest()->call.proc->name);
	if (host_has_fences())
		violation("a fence never ends");
	if (host_links_up() < links)
		violation("a link never comes back");
	if (files_record.verifier_changes > 0 && !faults_excuse_new_verifier())
		violation("the verifier changes without cause");
	files_audit();
	names_audit();
}

static void
any_faults(void)
{
	begin(1 + random_below(MAX_LINKS), true);
	for (unsigned count = 1 + random_below(8); count > 0; count--) {
		enum fault fault = random_below(FAULT_COUNT);

		faults_inject(fault, random_span(0, one_in(8) ? 15 * SECOND : 4 * SECOND));
		work_for(random_span(0, one_in(2) ? 200 * MILLISECOND : 3 * SECOND));
	}
	settle();
}

/*
 * A NAS whose delays range from none to more than link_timeout is left to any_faults(): by chance
 * it can look just like one with a hung node.
 */
static void
slow_nas(void)
{
	int64_t duration, delay = random_span(LINK_TIMEOUT / 4, 10 * SECOND);
	bool disks_only = one_in(3);

	begin(1 + random_below(MAX_LINKS), true);
	work_for(LINK_TIMEOUT);
	duration = random_span(SECOND, 30 * SECOND);
	if (!disks_only && one_in(2))
		network_set_slowness(delay, delay + delay / 5);
	else if (!disks_only)
		network_set_slowness(LINK_TIMEOUT / 4, LINK_TIMEOUT - 10 * STEP);
	faults_inject(disks_only ? FAULT_SLOW_DISKS : FAULT_SLOW_NAS, duration);
	work_for(duration);
	settle();
	if (traffic.abandoned > 0)
		violation("%u calls are abandoned", traffic.abandoned);
	/* Until its probes too are late, one link looks prompt, and reads may leave the others. */
	if (traffic.hedged_bytes > traffic.bytes / 20 + (WORKERS + READERS) * LARGEST_CALL)
		violation("hedges add %" PRIu64 " bytes to %" PRIu64, traffic.hedged_bytes,
			  traffic.bytes);
	if (files_record.verifier_changes > 0)
		violation("the verifier changes");
}

/*
 * It has dropped nothing, and would still carry out each call that was abandoned. When it thaws, it
 * may answer probes long before its disks have caught up.
 */
static void
frozen_nas(void)
{
	int64_t duration = random_span(MINUTE, 3 * MINUTE);
	int64_t backlog = one_in(3) ? 0 : random_span(0, 50 * SECOND);

	begin(1 + random_below(MAX_LINKS), true);
	if (one_in(4))
		host_set_link_timeout(10 * MINUTE);
	work_for(LINK_TIMEOUT);
	network_set_slowness(duration + backlog, duration + backlog);
	faults_inject(FAULT_SLOW_NAS, duration);
	faults_inject(FAULT_SLOW_DISKS, duration + backlog);
	work_for(duration);
	settle();
	if (traffic.abandoned > 0)
		violation("%u calls are abandoned", traffic.abandoned);
}

static void
slow_or_frozen_nas(void)
{
	if (one_in(5))
		frozen_nas();
	else
		slow_nas();
}

/* A node or a wire holds calls for minutes, and the daemon may restart meanwhile. */
static void
long_stall(void)
{
	bool node = one_in(2);
	int64_t duration = random_span(5 * SECOND, one_in(4) ? 5 * MINUTE : 30 * SECOND);

	begin(2 + random_below(MAX_LINKS - 1), true);
	faults_inject(node ? FAULT_STALL : FAULT_PAUSE, duration);
	work_for(random_span(0, 5 * SECOND));
	if (one_in(3))
		faults_inject(one_in(2) ? FAULT_CRASH : FAULT_ORDERLY_RESTART, 0);
	work_for(random_span(0, 10 * SECOND));
	settle();
}

/* Seeds seldom line up a late copy, a slow LOOKUP and a name that is made anew. This does. */
static void
slow_lookups(void)
{
	begin(2, true);
	network_set_slowness(SECOND, 2 * QUEUE_TIME);
	faults_inject(FAULT_SLOW_DISKS, MINUTE / 2);
	for (int i = 0; i < 6; i++) {
		work_for(random_span(SECOND, 2 * QUEUE_TIME));
		faults_inject(FAULT_RESET, 0);
	}
	settle();
}

static void
one_link_cut(void)
{
	int64_t duration = random_span(SECOND, 8 * SECOND);

	begin(MAX_LINKS, false);
	work_for(LINK_TIMEOUT);
	faults_inject(FAULT_CUT, duration);
	work_for(duration);
	memset(traffic.answered, 0, sizeof(traffic.answered));
	work_for(5 * SECOND);
	for (unsigned wire = 0; wire < links; wire++)
		if (traffic.answered[wire] == 0)
			violation("wire %u carries nothing in the 5 s after the mend", wire);
	settle();
	if (files_record.longest_read > 300 * MILLISECOND)
		violation("a READ takes %.2f s", clock_seconds(files_record.longest_read));
}

/* Short cuts make the links suspect, and in the end have them held out. */
static void
dropped_calls_on_shaky_links(void)
{
	begin(1 + random_below(MAX_LINKS), true);
	faults_inject(FAULT_FORGOTTEN_REPLIES, 2 * SECOND);
	work_for(2 * SECOND);
	for (int64_t end = clock_now() + MINUTE + 15 * SECOND; clock_now() < end;) {
		if (one_in(5 * SECOND / STEP) && faults_are_over())
			faults_inject(FAULT_CUT, 600 * MILLISECOND);
		step(false);
	}
	/* A copy that was abandoned for a cut has been retried, but its fence waits for a reply. */
	if (client_oldest() != NULL && !host_holds_a_call())
		violation("%s waits for well over a minute", client_oldest()->call.proc->name);
	settle();
}

static uint64_t
setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text != NULL ? strtoull(text, NULL, 10) : fallback;
}

/* A seed's last digit says which scenarios it belongs to. Returns how many schedules fail. */
static unsigned
count_failures(void (*scenario)(void), unsigned first_digit, unsigned last_digit, bool print)
{
	uint64_t only = setting("NFSPLUS_SIM_SEED", 0);
	uint64_t last = only != 0 ? only : setting("NFSPLUS_SIM_SCHEDULES", SCHEDULES);
	unsigned failures = 0;

	for (uint64_t seed = only != 0 ? only : 1; seed <= last; seed++) {
		if (seed % 10 < first_digit || seed % 10 > last_digit)
			continue;
		world_begin(seed, only != 0);
		scenario();
		host_end();
		client_end();
		files_end();
		network_end();
		if (world_violation() != NULL && failures++ < 10 && print)
			print_error("NFSPLUS_SIM_SEED=%" PRIu64 ": %s\n", seed, world_violation());
	}
	return failures;
}

static void
run(void (*scenario)(void), unsigned first_digit, unsigned last_digit)
{
	unsigned failures = count_failures(scenario, first_digit, last_digit, true);

	if (failures > 0)
		fail_msg("%u schedules failed", failures);
}

static void
no_schedule_of_faults_shows(void **state)
{
	(void)state;
	run(any_faults, 0, 5);
}

static void
no_stall_undoes_an_acknowledged_call(void **state)
{
	(void)state;
	run(long_stall, 6, 6);
}

/* This shows that the schedules above can fail. */
static void
stalls_do_harm_without_fences(void **state)
{
	unsigned failures;

	(void)state;
	if (getenv("NFSPLUS_SIM_SEED") != NULL)
		return;
	host_set_write_fence(0);
	failures = count_failures(long_stall, 6, 6, false);
	host_set_write_fence(CONFIG_FOREVER);
	print_message("%u schedules fail with write_fence = 0\n", failures);
	assert_true(failures > 0);
}

static void
stale_evidence_is_not_acted_on(void **state)
{
	(void)state;
	run(slow_lookups, 7, 7);
}

static void
a_slow_nas_causes_no_failover(void **state)
{
	(void)state;
	run(slow_or_frozen_nas, 8, 8);
}

static void
a_cut_link_is_left_and_rejoined_in_time(void **state)
{
	(void)state;
	run(one_link_cut, 9, 9);
}

static void
a_dropped_call_waits_no_longer_on_a_shaky_link(void **state)
{
	(void)state;
	run(dropped_calls_on_shaky_links, 9, 9);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_schedule_of_faults_shows),
		cmocka_unit_test(no_stall_undoes_an_acknowledged_call),
		cmocka_unit_test(stalls_do_harm_without_fences),
		cmocka_unit_test(stale_evidence_is_not_acted_on),
		cmocka_unit_test(a_slow_nas_causes_no_failover),
		cmocka_unit_test(a_cut_link_is_left_and_rejoined_in_time),
		cmocka_unit_test(a_dropped_call_waits_no_longer_on_a_shaky_link),
	};

	/* The first XID takes a random number, which must not be one of a schedule's. */
	exchange_new_xid();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
