#include "tests/sim/sim_faults.h"

#include <sys/param.h>

#include "tests/sim/sim_host.h"
#include "tests/sim/sim_nas.h"
#include "tests/sim/sim_network.h"

enum fault_impact {
	IMPACT_NONE,
	IMPACT_LINK, /* the daemon may give up on the link, and so on its node */
	IMPACT_NODE,
	IMPACT_DAEMON,
};

struct fault_spec {
	const char *name;
	void (*inject)(unsigned wire, enum wire_condition condition, int64_t until);
	enum wire_condition condition;
	enum fault_impact impact;
};

static struct sim_faults {
	unsigned links;
	int64_t over_at;
	int64_t flaps_until[MAX_LINKS];
	bool links_may_fail, node_lost, daemon_lost, replay_may_be_ambiguous;
} faults;

static void
set_condition(unsigned wire, enum wire_condition condition, int64_t until)
{
	wires[wire].condition_until[condition] = MAX(wires[wire].condition_until[condition], until);
}

static void
set_condition_on_all(unsigned wire, enum wire_condition condition, int64_t until)
{
	for (wire = 0; wire < faults.links; wire++)
		set_condition(wire, condition, until);
}

static void
set_condition_on_node(unsigned wire, enum wire_condition condition, int64_t until)
{
	for (unsigned i = 0; i < faults.links; i++)
		if (wires[i].node == wires[wire].node)
			set_condition(i, condition, until);
}

static void
reset_wire(unsigned wire, enum wire_condition condition, int64_t until)
{
	(void)condition, (void)until;
	sim_network_reset(wire);
}

static void
flap_wire(unsigned wire, enum wire_condition condition, int64_t until)
{
	(void)condition;
	faults.flaps_until[wire] = until;
}

/* Moves all addresses of the wire's node to `new_node`, and applies `condition` to their wires. */
static void
move_addresses(unsigned wire, unsigned new_node, enum wire_condition condition, int64_t until)
{
	unsigned node = wires[wire].node;

	for (wire = 0; wire < faults.links; wire++) {
		if (wires[wire].node == node) {
			wires[wire].node = new_node;
			sim_network_reset(wire);
			set_condition(wire, condition, until);
		}
	}
}

static void
restart_node(unsigned wire, enum wire_condition condition, int64_t until)
{
	sim_nas_restart(wires[wire].node);
	move_addresses(wire, wires[wire].node, condition, until);
}

static void
float_address(unsigned wire, enum wire_condition condition, int64_t until)
{
	if (one_in(2))
		sim_nas_restart(wires[wire].node);
	move_addresses(wire, (wires[wire].node + 1 + random_below(MAX_LINKS - 1)) % MAX_LINKS,
		       condition, until);
}

static void
crash_daemon(unsigned wire, enum wire_condition condition, int64_t until)
{
	(void)wire, (void)condition, (void)until;
	sim_host_restart(false);
}

static void
restart_daemon(unsigned wire, enum wire_condition condition, int64_t until)
{
	(void)wire, (void)condition, (void)until;
	sim_host_restart(true);
}

static const struct fault_spec fault_specs[FAULT_COUNT] = {
	[FAULT_CUT] = { "cut", set_condition, WIRE_CUT, IMPACT_LINK },
	[FAULT_ONE_WAY] = { "one way", set_condition, WIRE_ONE_WAY, IMPACT_LINK },
	[FAULT_SILENCE] = { "silence", set_condition, WIRE_SILENT, IMPACT_LINK },
	[FAULT_STALL] = { "node stall", set_condition_on_node, WIRE_SILENT, IMPACT_LINK },
	[FAULT_PAUSE] = { "pause", set_condition, WIRE_PAUSED, IMPACT_LINK },
	[FAULT_SMALL_ONLY] = { "small packets only", set_condition, WIRE_SMALL_ONLY, IMPACT_NONE },
	[FAULT_RESET] = { "reset", reset_wire, .impact = IMPACT_LINK },
	[FAULT_LOST_REPLIES] = { "lost replies", set_condition, WIRE_RESETS_ON_MUTATION,
				 IMPACT_NONE },
	[FAULT_FORGOTTEN_REPLIES] = { "forgotten replies", set_condition, WIRE_DROPS_REPLIES,
				      IMPACT_LINK },
	[FAULT_FLAPPING] = { "flapping", flap_wire, .impact = IMPACT_LINK },
	[FAULT_BLACKOUT] = { "all links cut", set_condition_on_all, WIRE_CUT, IMPACT_LINK },
	[FAULT_NODE_RESTART] = { "node restart", restart_node, WIRE_REFUSING, IMPACT_NODE },
	[FAULT_FLOAT] = { "float", float_address, WIRE_CUT, IMPACT_NODE },
	[FAULT_JUKEBOX] = { "JUKEBOX", set_condition_on_all, WIRE_JUKEBOX, IMPACT_NONE },
	[FAULT_SLOW_DISKS] = { "slow disks", set_condition_on_all, WIRE_SLOW_DISKS, IMPACT_NONE },
	[FAULT_SLOW_NAS] = { "slow NAS", set_condition_on_all, WIRE_SLOW, IMPACT_LINK },
	[FAULT_CRASH] = { "crash", crash_daemon, .impact = IMPACT_DAEMON },
	[FAULT_ORDERLY_RESTART] = { "orderly restart", restart_daemon, .impact = IMPACT_DAEMON },
};

void
sim_faults_begin(unsigned links)
{
	faults = (struct sim_faults){ .links = links };
}

void
sim_faults_inject(enum sim_fault fault, int64_t duration)
{
	const struct fault_spec *spec = &fault_specs[fault];
	unsigned wire = random_below(faults.links);

	sim_trace("FAULT: %s, wire %u, %.2f s", spec->name, wire, clock_seconds(duration));
	faults.over_at = MAX(faults.over_at, clock_now() + duration);
	faults.links_may_fail |= spec->impact == IMPACT_LINK;
	faults.node_lost |= spec->impact == IMPACT_NODE;
	faults.daemon_lost |= spec->impact == IMPACT_DAEMON;
	faults.replay_may_be_ambiguous |= fault == FAULT_FORGOTTEN_REPLIES;
	spec->inject(wire, spec->condition, clock_now() + duration);
}

void
sim_faults_step(void)
{
	int64_t now = clock_now();

	for (unsigned wire = 0; wire < faults.links; wire++)
		if (now < faults.flaps_until[wire] &&
		    now >= wires[wire].condition_until[WIRE_CUT] && one_in(30))
			set_condition(
				wire, WIRE_CUT,
				now + random_span(0, MIN(SECOND, faults.flaps_until[wire] - now)));
	if (faults.links_may_fail && !faults.node_lost)
		faults.node_lost = sim_host_has_unusable_link();
	/*
	 * The daemon retries a removal without waiting for an unresponsive node, so a late copy can
	 * remove a name that another host has recreated. failover.md documents this limit, so pause
	 * the other host while it applies.
	 */
	faults.replay_may_be_ambiguous |= faults.over_at != 0 && sim_host_has_unresponsive_link();
	nas.other_host_paused = faults.replay_may_be_ambiguous && sim_host_has_fences();
}

bool
sim_faults_are_over(void)
{
	return clock_now() >= faults.over_at;
}

bool
sim_faults_allow_new_verifier(void)
{
	return faults.daemon_lost && faults.node_lost;
}
