/* The command doctor: looks at each topic, has it judged, and reports. */
#include <stdlib.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/doctor/cluster.h"
#include "proxy/doctor/disks.h"
#include "proxy/doctor/host.h"
#include "proxy/doctor/links.h"
#include "proxy/doctor/mounts.h"
#include "proxy/doctor/presets.h"

#define EXIT_WARNING 1
#define EXIT_PROBLEM 2

static void
examine(const struct config *config, struct findings *findings)
{
	struct disk_facts disks[CONFIG_MAX_DIRS];
	struct cluster_facts cluster;
	struct host_facts host;
	struct presets presets;
	struct mounts mounts;
	struct links links;

	host_look(&host, config);
	host_judge(&host, config, findings);

	presets_look(&presets, NFSMOUNT_DIR);
	presets_judge(&presets, config, findings);
	presets_clear(&presets);

	mounts_look(&mounts, "/proc/self/mountinfo", config);
	mounts.locks_fail = json_is_string(json_object_get(host.status, "lock_trouble"));
	mounts_judge(&mounts, config, findings);
	mounts_clear(&mounts);

	links_look(&links, config, host.status);
	links_judge(&links, findings);
	free(links.each);

	disks_look(disks, config, host.status);
	disks_judge(disks, config->dirs.count, config->min_free, findings);

	/* Last, as it starts a thread, and the others fork. */
	if (config->cluster != NULL) {
		cluster_look(&cluster, config->cluster, host.status);
		cluster_judge(&cluster, config->cluster, findings);
		json_decref(cluster.engine);
	}

	json_decref(host.status);
}

static int
report(const struct findings *findings, bool as_json)
{
	if (as_json) {
		json_t *json = findings_json(findings);

		command_print_json(json);
		json_decref(json);
	} else {
		findings_print(findings, stdout);
	}
	if (findings->counts[LEVEL_PROBLEM] > 0)
		return EXIT_PROBLEM;
	return findings->counts[LEVEL_WARNING] > 0 ? EXIT_WARNING : EX_OK;
}

int
command_doctor(const struct options *options)
{
	struct findings findings = { 0 };
	struct config *config;
	int code = EX_CONFIG;
	bool sound;

	options_refuse_operands(options);
	config = conf_file_read(options, &sound);
	if (sound) {
		examine(config, &findings);
		code = report(&findings, options->json);
	}
	findings_clear(&findings);
	config_free(config);
	return code;
}
