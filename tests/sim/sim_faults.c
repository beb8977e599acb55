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
	enum fault_impact impact;
	enum wire_condition condition;
	enum {
		ON_WIRE,
		ON_NODE,
		ON_ALL,
	} scope; /* the wires that get `condition` */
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

static const struct fault_spec fault_specs[FAULT_COUNT] = {
	[FAULT_CUT] = { "cut", IMPACT_LINK, WIRE_CUT, ON_WIRE },
	[FAULT_ONE_WAY] = { "one way", IMPACT_LINK, WIRE_ONE_WAY, ON_WIRE },
	[FAULT_SILENCE] = { "silence", IMPACT_LINK, WIRE_SILENT, ON_WIRE },
	[FAULT_STALL] = { "node stall", IMPACT_LINK, WIRE_SILENT, ON_NODE },
	[FAULT_PAUSE] = { "pause", IMPACT_LINK, WIRE_PAUSED, ON_WIRE },
	[FAULT_SMALL_ONLY] = { "small packets only", IMPACT_NONE, WIRE_SMALL_ONLY, ON_WIRE },
	[FAULT_RESET] = { "reset", .impact = IMPACT_LINK },
	[FAULT_LOST_REPLIES] = { "lost replies", IMPACT_NONE, WIRE_RESETS_ON_MUTATION, ON_WIRE },
	[FAULT_FORGOTTEN_REPLIES] = { "forgotten replies", IMPACT_LINK, WIRE_DROPS_REPLIES,
				      ON_WIRE },
	[FAULT_FLAPPING] = { "flapping", .impact = IMPACT_LINK },
	[FAULT_BLACKOUT] = { "all links cut", IMPACT_LINK, WIRE_CUT, ON_ALL },
	[FAULT_NODE_RESTART] = { "node restart", IMPACT_NODE, WIRE_REFUSING, ON_NODE },
	[FAULT_FLOAT] = { "float", IMPACT_NODE, WIRE_CUT, ON_NODE },
	[FAULT_JUKEBOX] = { "JUKEBOX", IMPACT_NONE, WIRE_JUKEBOX, ON_ALL },
	[FAULT_SLOW_DISKS] = { "slow disks", IMPACT_NONE, WIRE_SLOW_DISKS, ON_ALL },
	[FAULT_SLOW_NAS] = { "slow NAS", IMPACT_LINK, WIRE_SLOW, ON_ALL },
	[FAULT_CRASH] = { "crash", .impact = IMPACT_DAEMON },
	[FAULT_ORDERLY_RESTART] = { "orderly restart", .impact = IMPACT_DAEMON },
};

static void
start_fault(enum sim_fault fault, unsigned wire, int64_t until)
{
	const struct fault_spec *spec = &fault_specs[fault];
	unsigned node = wires[wire].node;

	if (fault == FAULT_RESET) {
		sim_network_reset(wire);
	} else if (fault == FAULT_FLAPPING) {
		faults.flaps_until[wire] = until;
	} else if (spec->impact == IMPACT_DAEMON) {
		sim_host_restart(fault == FAULT_ORDERLY_RESTART);
	} else if (spec->impact == IMPACT_NODE) {
		if (fault == FAULT_NODE_RESTART || one_in(2))
			sim_nas_restart(node);
		if (fault == FAULT_FLOAT)
			node = (node + 1 + random_below(MAX_LINKS - 1)) % MAX_LINKS;
		move_addresses(wire, node, spec->condition, until);
	} else {
		for (unsigned i = 0; i < faults.links; i++)
			if (i == wire || spec->scope == ON_ALL ||
			    (spec->scope == ON_NODE && wires[i].node == node))
				set_condition(i, spec->condition, until);
	}
}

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
	start_fault(fault, wire, clock_now() + duration);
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
