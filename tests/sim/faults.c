#include "tests/sim/faults.h"

#include <sys/param.h>

#include "tests/sim/host.h"
#include "tests/sim/nas.h"
#include "tests/sim/network.h"

enum threat {
	THREAT_NONE,
	THREAT_LINK, /* the link may go down, and its node with it */
	THREAT_NODE,
	THREAT_DAEMON,
};

struct kind {
	const char *name;
	void (*inject)(unsigned wire, enum ailment ailment, int64_t until);
	enum ailment ailment;
	enum threat threat;
};

static struct faults {
	unsigned links;
	int64_t over_at;
	int64_t flaps_until[MAX_LINKS];
	bool links_threatened, node_lost, daemon_lost, evidence_may_lack;
} faults;

static void
afflict(unsigned wire, enum ailment ailment, int64_t until)
{
	wires[wire].ails_until[ailment] = MAX(wires[wire].ails_until[ailment], until);
}

static void
afflict_all(unsigned wire, enum ailment ailment, int64_t until)
{
	for (wire = 0; wire < faults.links; wire++)
		afflict(wire, ailment, until);
}

static void
afflict_node(unsigned wire, enum ailment ailment, int64_t until)
{
	for (unsigned i = 0; i < faults.links; i++)
		if (wires[i].node == wires[wire].node)
			afflict(i, ailment, until);
}

static void
reset(unsigned wire, enum ailment ailment, int64_t until)
{
	(void)ailment, (void)until;
	network_reset(wire);
}

static void
flap(unsigned wire, enum ailment ailment, int64_t until)
{
	(void)ailment;
	faults.flaps_until[wire] = until;
}

/* Gives the addresses of the wire's node to `heir`, which refuses them for a time. */
static void
hand_over(unsigned wire, unsigned heir, enum ailment ailment, int64_t until)
{
	unsigned node = wires[wire].node;

	for (wire = 0; wire < faults.links; wire++) {
		if (wires[wire].node == node) {
			wires[wire].node = heir;
			network_reset(wire);
			afflict(wire, ailment, until);
		}
	}
}

static void
restart_node(unsigned wire, enum ailment ailment, int64_t until)
{
	nas_restart(wires[wire].node);
	hand_over(wire, wires[wire].node, ailment, until);
}

static void
float_address(unsigned wire, enum ailment ailment, int64_t until)
{
	if (one_in(2))
		nas_restart(wires[wire].node);
	hand_over(wire, (wires[wire].node + 1 + random_below(MAX_LINKS - 1)) % MAX_LINKS, ailment,
		  until);
}

static void
crash(unsigned wire, enum ailment ailment, int64_t until)
{
	(void)wire, (void)ailment, (void)until;
	host_restart(false);
}

static void
restart(unsigned wire, enum ailment ailment, int64_t until)
{
	(void)wire, (void)ailment, (void)until;
	host_restart(true);
}

static const struct kind kinds[FAULT_COUNT] = {
	[FAULT_CUT] = { "cut", afflict, AIL_CUT, THREAT_LINK },
	[FAULT_ONE_WAY] = { "one way", afflict, AIL_ONE_WAY, THREAT_LINK },
	[FAULT_SILENCE] = { "silence", afflict, AIL_SILENT, THREAT_LINK },
	[FAULT_STALL] = { "node stall", afflict_node, AIL_SILENT, THREAT_LINK },
	[FAULT_PAUSE] = { "pause", afflict, AIL_PAUSED, THREAT_LINK },
	[FAULT_SMALL_ONLY] = { "small packets only", afflict, AIL_SMALL_ONLY, THREAT_NONE },
	[FAULT_RESET] = { "reset", reset, .threat = THREAT_LINK },
	[FAULT_LOST_REPLIES] = { "lost replies", afflict, AIL_FRAGILE, THREAT_NONE },
	[FAULT_FORGOTTEN_REPLIES] = { "forgotten replies", afflict, AIL_FORGETFUL, THREAT_LINK },
	[FAULT_FLAPPING] = { "flapping", flap, .threat = THREAT_LINK },
	[FAULT_BLACKOUT] = { "all links cut", afflict_all, AIL_CUT, THREAT_LINK },
	[FAULT_NODE_RESTART] = { "node restart", restart_node, AIL_REFUSING, THREAT_NODE },
	[FAULT_FLOAT] = { "float", float_address, AIL_CUT, THREAT_NODE },
	[FAULT_JUKEBOX] = { "JUKEBOX", afflict_all, AIL_JUKEBOX, THREAT_NONE },
	[FAULT_SLOW_DISKS] = { "slow disks", afflict_all, AIL_SLOW_DISKS, THREAT_NONE },
	[FAULT_SLOW_NAS] = { "slow NAS", afflict_all, AIL_SLOW, THREAT_LINK },
	[FAULT_CRASH] = { "crash", crash, .threat = THREAT_DAEMON },
	[FAULT_ORDERLY_RESTART] = { "orderly restart", restart, .threat = THREAT_DAEMON },
};

void
faults_begin(unsigned links)
{
	faults = (struct faults){ .links = links };
}

void
faults_inject(enum fault fault, int64_t duration)
{
	const struct kind *kind = &kinds[fault];
	unsigned wire = random_below(faults.links);

	trace("FAULT: %s, wire %u, %.2f s", kind->name, wire, clock_seconds(duration));
	faults.over_at = MAX(faults.over_at, clock_now() + duration);
	faults.links_threatened |= kind->threat == THREAT_LINK;
	faults.node_lost |= kind->threat == THREAT_NODE;
	faults.daemon_lost |= kind->threat == THREAT_DAEMON;
	faults.evidence_may_lack |= fault == FAULT_FORGOTTEN_REPLIES;
	kind->inject(wire, kind->ailment, clock_now() + duration);
}

void
faults_step(void)
{
	int64_t now = clock_now();

	for (unsigned wire = 0; wire < faults.links; wire++)
		if (now < faults.flaps_until[wire] && now >= wires[wire].ails_until[AIL_CUT] &&
		    one_in(30))
			afflict(wire, AIL_CUT,
				now + random_span(0, MIN(SECOND, faults.flaps_until[wire] - now)));
	if (faults.links_threatened && !faults.node_lost)
		faults.node_lost = host_has_given_up_a_link();
	/*
	 * A removal is retried without waiting for a node that does not answer, and one of its
	 * copies may then hit a name that another host has made anew. doc/failover.md states that
	 * limit.
	 */
	faults.evidence_may_lack |= faults.over_at != 0 && host_has_unresponsive_link();
	nas.truce = faults.evidence_may_lack && host_has_fences();
}

bool
faults_are_over(void)
{
	return clock_now() >= faults.over_at;
}

bool
faults_excuse_new_verifier(void)
{
	return faults.daemon_lost && faults.node_lost;
}
