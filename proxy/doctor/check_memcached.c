/* Checks the memcached nodes, from the report that check_cluster_gather() has made. */
#include "proxy/doctor/checks.h"

#include <inttypes.h>

#include "proxy/cli/field.h"
#include "proxy/cli/units.h"
#include "proxy/lib/plural.h"

#define USE_SCRIPT_FIX "start it with nfsplus-memcached"

/* A fault that all nodes have would otherwise be reported a thousand times. */
#define MAX_REPORTED_NODES 16

/* Reports the worst fault in the setup of a node that is up. Returns whether it has one. */
static bool
evaluate_setup(const json_t *node, struct findings *findings)
{
	uint64_t max_connections = field_count(node, "max_connections");
	char limit[UNITS_TEXT_SIZE];

	units_format_scaled(field_number(node, "memory_limit"), 1024, limit);
	findings_set_subject(findings, "engine-memory", field_text(node, "server"));
	if (field_is_true(node, "full"))
		findings_add(findings, FINDING_WARNING,
			     "its %s are full\nlet no other program store there, or add nodes",
			     limit);
	else if (field_count(node, "read_errors") > 0)
		findings_add(findings, FINDING_WARNING,
			     "it has failed to read %" PRIu64 " values back since it started\n"
			     "check its disks, and their free space",
			     field_count(node, "read_errors"));
	else if (field_count(node, "connections") > max_connections - max_connections / 5)
		findings_add(findings, FINDING_WARNING,
			     "it is near its limit of %" PRIu64 " connections\n" USE_SCRIPT_FIX
			     ", under a higher limit on open files",
			     max_connections);
	else if (!field_is_true(node, "can_list_keys"))
		findings_add(findings, FINDING_WARNING,
			     "it refuses to list its keys, so old data is never "
			     "replaced\n" USE_SCRIPT_FIX);
	else if (field_count(node, "disk_limit") == 0)
		findings_add(findings, FINDING_NOTE,
			     "it uses no disk, and has room for %s in memory\n" USE_SCRIPT_FIX,
			     limit);
	else if (!field_is_true(node, "flushes_early"))
		findings_add(findings, FINDING_WARNING,
			     "it writes to its disks only when memory is short, and then drops "
			     "values\n" USE_SCRIPT_FIX);
	else if (field_count(node, "dropped") + field_count(node, "refused_reads") > 0)
		findings_add(findings, FINDING_NOTE,
			     "it has dropped %" PRIu64 " values and refused %" PRIu64
			     " reads since it started\n"
			     "if those numbers grow, give it more --memory or faster disks",
			     field_count(node, "dropped"), field_count(node, "refused_reads"));
	else
		return false;
	return true;
}

/* Returns whether there was something to report. */
static bool
evaluate_node(const json_t *node, struct findings *findings)
{
	const char *reason = field_text(node, "reason");

	if (field_state_is(node, "up"))
		return evaluate_setup(node, findings);
	findings_set_subject(findings, "engine", field_text(node, "server"));
	if (field_state_is(node, "connecting"))
		findings_add(findings, FINDING_PROBLEM,
			     "it has not been reached yet\ncheck that its name resolves");
	else if (field_state_is(node, "slow"))
		findings_add_message(findings, FINDING_WARNING, reason,
				     "look at its load, or raise timeout in [cluster]");
	else
		findings_add_message(findings, FINDING_PROBLEM, reason,
				     USE_SCRIPT_FIX ", or check memcached in [cluster], and the "
						    "firewalls on the way");
	return true;
}

void
check_memcached_evaluate(const json_t *report, const struct config_cluster *config,
			 struct findings *findings)
{
	uint64_t up = field_count(report, "nodes_up"), count = field_count(report, "node_count");
	char limit[UNITS_TEXT_SIZE];
	unsigned reported = 0;
	const json_t *node;
	size_t i;

	json_array_foreach(json_object_get(report, "nodes"), i, node)
		if (reported < MAX_REPORTED_NODES)
			reported += evaluate_node(node, findings);
	findings_set_subject(findings, "engine", "memcached");
	units_format_scaled(field_number(report, "memory_limit"), 1024, limit);
	if (up == count)
		findings_add(findings, FINDING_OK, "%" PRIu64 " node%s up, with a capacity of %s",
			     up, plural(up), limit);
	else if (reported == MAX_REPORTED_NODES)
		findings_add(findings, FINDING_PROBLEM,
			     "only %" PRIu64 " of %" PRIu64 " nodes are up\nsee the nodes above",
			     up, count);
	findings_set_subject(findings, "engine", "[cluster]");
	if (config->servers.count == 0)
		findings_add(
			findings, FINDING_NOTE,
			"without Redis, a change made on another host shows only after the ttl\n"
			"set servers in [cluster] if files change while others read them");
}
