/*
 * The command doctor, which runs each check and prints the findings. It runs on the main thread.
 * findings.h describes how a check is built.
 */
#include <stdlib.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/doctor/check_cluster.h"
#include "proxy/doctor/check_disks.h"
#include "proxy/doctor/check_drop_in.h"
#include "proxy/doctor/check_host.h"
#include "proxy/doctor/check_links.h"
#include "proxy/doctor/check_mounts.h"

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
	struct link_facts_list links;

	check_host_gather(&host, config);
	check_host_evaluate(&host, config, findings);

	check_drop_in_gather(&nfsmount, NFSMOUNT_DIR);
	check_drop_in_evaluate(&nfsmount, config, findings);
	check_drop_in_clear(&nfsmount);

	check_mounts_gather(&mounts, "/proc/self/mountinfo", config);
	mounts.locks_fail = json_is_string(json_object_get(host.status, "lock_trouble"));
	check_mounts_evaluate(&mounts, config, findings);
	check_mounts_clear(&mounts);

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
	}

	json_decref(host.status);
}

static int
print_findings(const struct findings *findings, bool as_json)
{
	if (as_json) {
		json_t *json = findings_json(findings);

		command_print_json(json);
		json_decref(json);
	} else {
		findings_print(findings, stdout);
	}
	if (findings->counts[FINDING_PROBLEM] > 0)
		return EXIT_PROBLEM;
	return findings->counts[FINDING_WARNING] > 0 ? EXIT_WARNING : EX_OK;
}

int
command_doctor(const struct cmdline *cmdline)
{
	struct findings findings = { 0 };
	struct config *config;
	int code = EX_CONFIG;
	bool valid;

	cmdline_limit_operands(cmdline, 0);
	config = cmdline_load_config(cmdline, &valid);
	if (valid) {
		run_checks(config, &findings);
		code = print_findings(&findings, cmdline->json);
	}
	findings_clear(&findings);
	config_free(config);
	return code;
}
