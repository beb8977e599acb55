/* The command doctor, which runs each check and prints the findings, on the main thread. */
#include <stdlib.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/doctor/checks.h"
#include "proxy/lib/mount_table.h"

#define EXIT_WARNING 1
#define EXIT_PROBLEM 2

static void
run_checks(const struct config *config, struct findings *findings)
{
	struct disk_facts disks[CONFIG_MAX_DIRS];
	struct cluster_facts cluster;
	struct host_facts host;
	struct nfsmount_conf nfsmount;
	struct mount_facts_list mounts;
	struct autofs_maps autofs;
	struct link_facts_list links;

	check_host_gather(&host, config);
	check_host_evaluate(&host, config, findings);

	check_drop_in_gather(&nfsmount, NFSMOUNT_DIR);
	check_drop_in_evaluate(&nfsmount, config, findings);
	check_drop_in_clear(&nfsmount);

	check_mounts_gather(&mounts, MOUNT_TABLE_PATH, config);
	mounts.locks_fail = json_is_string(json_object_get(host.status, "lock_trouble"));
	check_mounts_evaluate(&mounts, config, findings);
	check_mounts_clear(&mounts);

	autofs_maps_read(&autofs, "/etc");
	check_autofs_evaluate(&autofs, config, findings);
	autofs_maps_clear(&autofs);

	check_links_gather(&links, config, host.status);
	check_links_evaluate(&links, findings);
	free(links.items);

	check_disks_gather(disks, config, host.status);
	check_disks_evaluate(disks, config->dirs.count, config->min_free, findings);

	/* This check is last because it starts a thread, and other checks fork. */
	if (config->cluster != NULL) {
		check_cluster_gather(&cluster, config->cluster, host.status);
		check_cluster_evaluate(&cluster, config->cluster, findings);
		json_decref(cluster.redis);
		json_decref(cluster.memcached);
	}

	json_decref(host.status);
}

int
command_doctor(struct cmdline *cmdline)
{
	struct findings findings = { 0 };
	int code = EX_OK;

	cmdline_limit_operands(cmdline, 0);
	cmdline_load_config(cmdline, CONF_ERRORS_EXIT);
	run_checks(cmdline->config, &findings);
	if (cmdline->json)
		command_print_json(findings_json(&findings));
	else
		findings_print(&findings, stdout);
	if (findings.counts[FINDING_PROBLEM] > 0)
		code = EXIT_PROBLEM;
	else if (findings.counts[FINDING_WARNING] > 0)
		code = EXIT_WARNING;
	findings_clear(&findings);
	return code;
}
