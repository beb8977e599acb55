/* Tests the evaluation half of doctor's checks, with tables of made-up facts. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/cli/drop_in.h"
#include "proxy/doctor/checks.h"
#include "proxy/doctor/sysctl.h"

#define COUNT(table) (sizeof(table) / sizeof((table)[0]))
#define GIB (UINT64_C(1) << 30)

/*
 * `not_ok` lists all findings other than "ok", as "level check, ...". `text` must appear in the
 * printed report.
 */
struct expected_findings {
	const char *not_ok, *text;
};

static void
expect_findings(struct findings *findings, struct expected_findings expected)
{
	char not_ok[256] = "", *report;
	const json_t *finding;
	size_t i, size;
	FILE *out = open_memstream(&report, &size);

	findings_print(findings, out);
	fclose(out);
	json_array_foreach(findings->list, i, finding) {
		const char *level = json_string_value(json_object_get(finding, "level"));

		if (strcmp(level, "ok") == 0)
			continue;
		assert_true(json_string_length(json_object_get(finding, "mend")) > 0);
		size = strlen(not_ok);
		snprintf(not_ok + size, sizeof(not_ok) - size, "%s%s %s", size > 0 ? ", " : "",
			 level, json_string_value(json_object_get(finding, "check")));
	}
	if (strcmp(not_ok, expected.not_ok) != 0 || strstr(report, expected.text) == NULL)
		fail_msg("expected \"%s\" with \"%s\", got:\n%s", expected.not_ok, expected.text,
			 report);
	free(report);
	findings_clear(findings);
}

static const struct config default_config = { .port = 294 };

#define LOCALHOST "[ Server \"LocalHost\" ]\n"
#define GLOBAL "[NFSMount_Global_Options]\n"

static void
drop_in_is_compared_with_the_conf_file(void **state)
{
	static const struct {
		const char *before;
		unsigned port; /* of the drop-in, or 0 for none */
		const char *after;
		struct expected_findings outcome;
	} cases[] = {
		{ "", 294, "", { "", "it fits" } },
		{ GLOBAL "vers=3", 0, "", { "warning drop-in", "mount-config > /d/nfsplus.conf" } },
		{ "", 295, "", { "problem drop-in, problem drop-in", "port=295, where" } },
		{ LOCALHOST "port=7", 294, "", { "", "it fits" } },
		{ "", 294, LOCALHOST " Port = 7 # x", { "problem drop-in", "by 7 in after" } },
		{ "", 294, LOCALHOST "vers=4", { "problem drop-in", "nfsvers=3 is overridden" } },
		{ "", 294, LOCALHOST "#port=7", { "", "it fits" } },
		{ "", 294, LOCALHOST "nconnect=8", { "note drop-in", "nconnect" } },
		{ "", 294, "[Server \"nas\"]\nport=7\nsoft=true", { "", "it fits" } },
		{ "", 294, GLOBAL "Lock=True\nport=7", { "", "it fits" } },
		{ GLOBAL "Soft=True", 294, "", { "warning drop-in", "soft=true in before" } },
		{ LOCALHOST "vers=3\nproto=tcp\nport=294\nmountvers=3\nmountproto=tcp\n"
			    "mountport=294\nnconnect=4",
		  0,
		  "",
		  { "problem drop-in", "lacks lock=false" } },
		{ "", 294, LOCALHOST "Lock=True", { "", "it fits" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct nfsmount_conf nfsmount = { .dir = "/d" };
		struct findings findings = { 0 };
		char *text = drop_in_format(&(struct config){ .port = cases[i].port });

		check_drop_in_parse(&nfsmount, "before", cases[i].before);
		check_drop_in_parse(&nfsmount, "ours", cases[i].port != 0 ? text : "");
		check_drop_in_parse(&nfsmount, "after", cases[i].after);
		free(text);
		check_drop_in_evaluate(&nfsmount, &default_config, &findings);
		expect_findings(&findings, cases[i].outcome);
		check_drop_in_clear(&nfsmount);
	}
}

#define GOOD_OPTIONS "nolock,nconnect=4"

static void
harmful_mount_options_are_reported(void **state)
{
	static const struct {
		char *options;
		int read_ahead_kb;
		bool uncached;
		struct expected_findings outcome;
	} cases[] = {
		{ "rw,hard,rsize=1048576,noacl," GOOD_OPTIONS, 256, false, { "", "are sound" } },
		{ "rw,soft," GOOD_OPTIONS, 256, false, { "problem mount", "-o hard" } },
		{ "ro,softerr," GOOD_OPTIONS, 256, false, { "warning mount", "-o hard" } },
		{ "softreval," GOOD_OPTIONS, 256, false, { "", "are sound" } },
		{ "sync,acregmax=0,noac," GOOD_OPTIONS,
		  256,
		  false,
		  { "warning mount", "without noac" } },
		{ "sync," GOOD_OPTIONS, 256, false, { "warning mount", "without sync" } },
		{ "acdirmax=0," GOOD_OPTIONS, 256, false, { "warning mount", "actimeo=0" } },
		{ "acregmax=3600," GOOD_OPTIONS, 256, false, { "note mount", "3600 s" } },
		{ "noresvport," GOOD_OPTIONS, 256, false, { "warning mount", "noresvport" } },
		{ "nolock", 256, false, { "warning mount", "nconnect=4" } },
		{ "rsize=32768," GOOD_OPTIONS, 256, false, { "warning mount", "rsize=32768" } },
		{ "rw,wsize=8192," GOOD_OPTIONS, 256, false, { "warning mount", "wsize=8192" } },
		{ "ro,wsize=8192," GOOD_OPTIONS, 256, false, { "", "are sound" } },
		{ "nconnect=4,local_lock=none", 256, false, { "", "exclude programs" } },
		{ "nconnect=4,local_lock=flock", 256, false, { "", "exclude programs" } },
		{ "nconnect=4,local_lock=all", 256, false, { "", "exclude programs" } },
		{ GOOD_OPTIONS, 128, false, { "note read-ahead", "nfsplus tune-mounts" } },
		{ GOOD_OPTIONS,
		  64,
		  false,
		  { "note read-ahead", "256 > /sys/class/bdi/0:52/read_" } },
		{ GOOD_OPTIONS, 4096, false, { "note read-ahead", "each page fault" } },
		{ GOOD_OPTIONS, 4096, true, { "", "reads ahead 4096 KiB" } },
		{ GOOD_OPTIONS, 256, true, { "warning read-ahead", "echo 4096" } },
		{ GOOD_OPTIONS, 128, true, { "warning read-ahead", "cache = no" } },
		{ GOOD_OPTIONS, 0, false, { "warning read-ahead", "only 0 KiB" } },
		{ GOOD_OPTIONS, SYSCTL_UNKNOWN, false, { "skipped read-ahead", "/sys" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct mount_facts mount = {
			"/mnt", "/data",           cases[i].options,      "0:52",
			true,   cases[i].uncached, cases[i].read_ahead_kb
		};
		struct findings findings = { 0 };

		check_mounts_evaluate(&(struct mount_facts_list){ .items = &mount, .count = 1 },
				      &default_config, &findings);
		expect_findings(&findings, cases[i].outcome);
	}
}

static void
a_repeated_fault_is_not_reported_as_ok(void **state)
{
	struct mount_facts mount = { "/mnt", "/data", "rw,soft," GOOD_OPTIONS, "0:52", true,
				     false,  256 };
	struct mount_facts stacked[] = { mount, mount };
	struct findings findings = { 0 };

	(void)state;
	check_mounts_evaluate(&(struct mount_facts_list){ .items = stacked, .count = 2 },
			      &default_config, &findings);
	assert_int_equal(findings.counts[FINDING_OK], 2); /* for locks and read-ahead */
	expect_findings(&findings, (struct expected_findings){ "problem mount", "-o hard" });
}

static void
local_locking_is_a_problem_with_nas_locks(void **state)
{
	static const struct config config = { .port = 294, .locks = LOCKS_NAS };
	static const struct {
		char *options;
		struct expected_findings outcome;
	} cases[] = {
		{ "rw,nconnect=4,local_lock=none", { "", "taken on the NAS" } },
		{ "rw,nconnect=4,local_lock=posix", { "problem locks", "keeps locks on this" } },
		{ "rw," GOOD_OPTIONS, { "problem locks", "mount-config" } },
		{ "ro," GOOD_OPTIONS, { "", "exclude programs on this host" } },
	};
	struct nfsmount_conf nfsmount = { .dir = "/d" };
	struct findings findings = { 0 };
	char *text = drop_in_format(&default_config);

	(void)state;
	check_drop_in_parse(&nfsmount, "ours", text);
	free(text);
	check_drop_in_evaluate(&nfsmount, &config, &findings);
	expect_findings(&findings, (struct expected_findings){ "problem drop-in", "needs true" });
	check_drop_in_clear(&nfsmount);
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct mount_facts mount = { "/mnt", "/data", cases[i].options, "0:52", true,
					     false,  256 };

		findings = (struct findings){ 0 };
		check_mounts_evaluate(&(struct mount_facts_list){ .items = &mount, .count = 1 },
				      &config, &findings);
		expect_findings(&findings, cases[i].outcome);
	}
}

static void
unserved_locks_are_a_problem(void **state)
{
	struct mount_facts mount = { "/mnt", "/data", "rw,nconnect=4,local_lock=none", "0:52", true,
				     false,  256 };
	struct mount_facts_list mounts = { .items = &mount, .count = 1, .locks_fail = true };
	struct findings findings = { 0 };

	(void)state;
	check_mounts_evaluate(&mounts, &default_config, &findings);
	expect_findings(&findings, (struct expected_findings){ "problem locks", "with -o nolock" });
	mount.options = "rw," GOOD_OPTIONS;
	findings = (struct findings){ 0 };
	check_mounts_evaluate(&mounts, &default_config, &findings);
	expect_findings(&findings,
			(struct expected_findings){ "", "exclude programs on this host" });
}

static void
mountinfo_is_parsed(void **state)
{
	static const char table[] =
		"1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
		"2 1 0:9001 / /a\\040\\033b rw - nfs localhost:/data rw," GOOD_OPTIONS
		",port=294,addr=127.0.0.1\n"
		"3 1 0:9002 / /c rw master:2 - nfs localhost:/data/c rw," GOOD_OPTIONS
		",port=294,addr=::1\n"
		"4 1 0:9003 / /d rw - nfs localhost:/data rw,port=7,addr=127.0.0.1\n"
		"5 1 0:9004 / /e rw - nfs nas:/data rw,soft,addr=192.0.2.1\n"
		"6 - nfs\n";
	struct findings findings = { 0 };
	struct mount_facts_list mounts;
	char path[32];
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], table, strlen(table)), strlen(table));
	close(ends[1]);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	check_mounts_gather(&mounts, path, &(struct config){ .port = 294 });
	close(ends[0]);
	check_mounts_evaluate(&mounts, &default_config, &findings);
	expect_findings(&findings,
			(struct expected_findings){
				"skipped read-ahead, note locks, skipped read-ahead, warning mount",
				"/c: its locks do not exclude those taken under /a \\x1bb\n" });
	check_mounts_clear(&mounts);
}

#define ROUTE(name, size) .out_device = { name }, .source_device = { name }, .mtu = (size)
#define PASSES(size) .probe = { .connected = true, .path_mtu = (size) }

static void
link_faults_are_reported(void **state)
{
	static const struct {
		struct link_facts link;
		const char *local;
		struct expected_findings outcome;
	} cases[] = {
		{ { PASSES(9000), .route = { ROUTE("a", 9000) } }, NULL, { "", "go by a" } },
		{ { PASSES(1500), .route = { ROUTE("a", 9000) } },
		  NULL,
		  { "warning mtu", "only 1500" } },
		{ { PASSES(8988), .route = { ROUTE("a", 9000) } }, NULL, { "", "go by a" } },
		{ { PASSES(1500), .route = { ROUTE("a", 1500) } },
		  NULL,
		  { "warning mtu", "ip link set dev a mtu 9000" } },
		{ { .probe = { .connected = true, .packet_lost = true },
		    .route = { ROUTE("a", 9000) } },
		  NULL,
		  { "problem mtu", "small packets pass" } },
		{ { .probe.error = ETIMEDOUT, .route = { ROUTE("a", 9000) } },
		  NULL,
		  { "problem link, skipped mtu", "check the cable" } },
		{ { .probe.error = ENETUNREACH, .route.error = ENETUNREACH },
		  NULL,
		  { "problem link", "add a route" } },
		{ { .probe.error = EADDRNOTAVAIL, .route.error = ENETUNREACH },
		  "192.0.2.1",
		  { "problem link", "out of local" } },
		{ { .unresolved_host = "nas", .reason = "unknown" },
		  NULL,
		  { "problem link", "nas: it has no" } },
		{ { .state = "up", .route.unknown = true },
		  NULL,
		  { "skipped return-path", "is up" } },
		{ { .state = "drained", .route.loopback = true }, NULL, { "note link", "resume" } },
		{ { .state = "suspect", .reason = "slow", .route.loopback = true },
		  NULL,
		  { "warning link", "suspect: slow" } },
		{ { .state = "rejected", .reason = "other", .route.loopback = true },
		  NULL,
		  { "problem link", "the same files" } },
		{ { PASSES(9000), .route = { .out_device = "a",
					     .source_device = "b",
					     .source_index = 3,
					     .mtu = 9000 } },
		  "192.0.2.1",
		  { "warning return-path", "ip route add 192.0.2.11 dev b table 1003" } },
		{ { PASSES(9000), .route = { .out_device = "a",
					     .source_device = "b",
					     .strict_rp_filter = true,
					     .mtu = 9000 } },
		  "192.0.2.1",
		  { "problem return-path", "rp_filter" } },
		{ { PASSES(9000), .route = { ROUTE("a", 9000), .strict_rp_filter = true,
					     .sibling_device = "b" } },
		  "192.0.2.1",
		  { "", "go by a" } },
		{ { PASSES(9000), .route = { ROUTE("a", 9000), .sibling_device = "b",
					     .sibling_answers_arp = true } },
		  "192.0.2.1",
		  { "warning return-path", "arp_ignore=1" } },
		{ { PASSES(9000), .route = { ROUTE("a", 9000), .sibling_device = "b" } },
		  NULL,
		  { "note return-path", "in local" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct link_facts items[] = { cases[i].link,
					      { PASSES(9000), .route = { ROUTE("z", 9000) } },
					      { PASSES(9100), .route = { ROUTE("y", 9100) } } };
		struct findings findings = { 0 };

		items[0].export = items[1].export = "/data";
		items[2].export = "/other";
		assert_true(address_parse(&items[0].probe.server, "192.0.2.11"));
		if (cases[i].local != NULL)
			assert_true(address_parse(&items[0].probe.local, cases[i].local));
		items[0].route.source = items[0].probe.local;
		check_links_evaluate(&(struct link_facts_list){ items, COUNT(items) }, &findings);
		expect_findings(&findings, cases[i].outcome);
	}
}

#define HALF_FREE .answered = true, .size = 100 * GIB, .available = 50 * GIB
#define NEARLY_FULL .answered = true, .size = 100 * GIB, .available = 9 * GIB

static void
disk_faults_are_reported(void **state)
{
	static const struct {
		struct disk_facts disk;
		struct expected_findings outcome;
	} cases[] = {
		{ { HALF_FREE }, { "", "/b: 50G of 100G" } },
		{ { .answered = false }, { "problem disk", "not answered" } },
		{ { .answered = true, .error = EACCES }, { "skipped disk", "as root" } },
		{ { .answered = true, .error = EIO }, { "problem disk", "replace" } },
		{ { HALF_FREE, .state = "failed", .reason = "why" },
		  { "problem disk", "failed: why" } },
		{ { HALF_FREE, .state = "full" }, { "warning disk", "full" } },
		{ { HALF_FREE, .read_only = true }, { "problem disk", "read-only" } },
		{ { HALF_FREE, .medium = MEDIUM_MEMORY }, { "warning disk", "block_memory" } },
		{ { HALF_FREE, .medium = MEDIUM_NETWORK }, { "problem disk", "local disk" } },
		{ { HALF_FREE, .rotational = true, .device = "sdb" }, { "warning disk", "sdb" } },
		{ { HALF_FREE, .rotational = true, .device = "vdb" }, { "note disk", "vdb" } },
		{ { NEARLY_FULL }, { "note disk", "min_free is 10G" } },
		{ { NEARLY_FULL, .state = "up" }, { "warning disk", "min_free is 10G" } },
		{ { NEARLY_FULL, .state = "up", .cached_bytes = 80 * GIB },
		  { "", "9.0G of 100G" } },
		{ { HALF_FREE, .file_system = 1 }, { "warning disk", "same device as /a" } },
		{ { HALF_FREE, .device = "sda" }, { "warning disk", "same device as /a" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct disk_facts items[] = {
			{ "/a", HALF_FREE, .file_system = 1, .device = "sda" }, cases[i].disk
		};
		struct findings findings = { 0 };

		items[1].path = "/b";
		check_disks_evaluate(items, COUNT(items), (struct config_amount){ .share = 0.1 },
				     &findings);
		expect_findings(&findings, cases[i].outcome);
	}
}

#define LOCAL_LOCKS "locks = local\n"
#define ALL_CAPABILITIES UINT64_MAX

static void
host_faults_are_reported(void **state)
{
	static const struct {
		const char *settings, *status;
		uint64_t capabilities;
		int unprivileged_port_start;
		struct expected_findings outcome;
	} cases[] = {
		{ LOCAL_LOCKS, "{}", ALL_CAPABILITIES, 1024, { "", "all that it needs" } },
		{ LOCAL_LOCKS,
		  "",
		  ALL_CAPABILITIES,
		  1024,
		  { "problem daemon, skipped capabilities", "start it" } },
		{ LOCAL_LOCKS,
		  "{\"version\": \"0\"}",
		  ALL_CAPABILITIES,
		  1024,
		  { "note daemon", "restart" } },
		{ LOCAL_LOCKS,
		  "{\"warnings\": [\"tight; raise it\"]}",
		  ALL_CAPABILITIES,
		  1024,
		  { "warning daemon", "->  raise it" } },
		{ "",
		  "{\"warnings\": [\"no locks: gone; start it\"], \"lock_trouble\": \"gone; start "
		  "it\"}",
		  ALL_CAPABILITIES,
		  1024,
		  { "warning locks", "->  start it" } },
		{ "[cache]\ndisk_size = 1G",
		  "{}",
		  ALL_CAPABILITIES,
		  1024,
		  { "warning conf", "->  set \"dirs\"" } },
		{ LOCAL_LOCKS, "{}", ~(1U << 10), 1024, { "problem capabilities", "NET_BIND" } },
		{ LOCAL_LOCKS, "{}", ~(1U << 14), 1024, { "warning capabilities", "IPC_LOCK" } },
		{ LOCAL_LOCKS,
		  "{}",
		  ~(1U << 24),
		  1024,
		  { "warning capabilities", "SYS_RESOURCE" } },
		{ LOCAL_LOCKS,
		  "{}",
		  ALL_CAPABILITIES,
		  1023,
		  { "problem low-ports", "port_start=1024" } },
		{ LOCAL_LOCKS,
		  "{}",
		  ALL_CAPABILITIES,
		  SYSCTL_UNKNOWN,
		  { "skipped low-ports", "/proc/sys" } },
		{ LOCAL_LOCKS "unprivileged_clients = yes",
		  "{}",
		  ALL_CAPABILITIES,
		  1024,
		  { "warning low-ports", "high ports" } },
		{ LOCAL_LOCKS "port = 2049",
		  "{}",
		  ALL_CAPABILITIES,
		  1024,
		  { "warning low-ports", "port 2049" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct host_facts host = { .status = json_loads(cases[i].status, 0, NULL),
					   .capabilities = cases[i].capabilities,
					   .unprivileged_port_start =
						   cases[i].unprivileged_port_start };
		struct findings findings = { 0 };
		struct config *config;
		char text[256], *errors;

		snprintf(text, sizeof(text), "[export /data]\nservers = 192.0.2.11\n[proxy]\n%s\n",
			 cases[i].settings);
		config = config_parse("conf", text, strlen(text), &errors);
		assert_non_null(config);
		host.capabilities_known = host.status != NULL;
		check_host_evaluate(&host, config, &findings);
		expect_findings(&findings, cases[i].outcome);
		json_decref(host.status);
		config_free(config);
	}
}

#define REDIS_STATUS(node) "{\"state\": \"up\", \"nodes\": [{\"server\": \"v:1\", " node "}]}"
#define LIMITED(policy)                                                                            \
	REDIS_STATUS("\"state\": \"up\", \"has_maxmemory\": true, \"policy\": \"" policy "\"")

static void
redis_faults_are_reported(void **state)
{
	static const struct config_cluster config = { .password_file = (char *)"/p" };
	static const struct {
		struct cluster_facts facts;
		const char *redis;
		struct expected_findings outcome;
	} cases[] = {
		{ { .is_root = true }, LIMITED("volatile-lru"), { "", "lets this host in" } },
		{ { .is_root = true },
		  LIMITED("volatile-lfu"),
		  { "warning engine-memory", "no idle times" } },
		{ { .is_root = true },
		  LIMITED("allkeys-lru"),
		  { "note engine-memory", "may evict invalidations" } },
		{ { .is_root = true },
		  LIMITED("noeviction"),
		  { "note engine-memory", "refuses invalidations" } },
		{ { .is_root = true },
		  REDIS_STATUS("\"state\": \"up\""),
		  { "warning engine-memory", "no maxmemory" } },
		{ { .is_root = true },
		  REDIS_STATUS("\"state\": \"connecting\""),
		  { "problem engine", "not been reached" } },
		{ { .password_is_public = true },
		  LIMITED("volatile-lru"),
		  { "warning cluster-keys", "can read /p" } },
		{ { .load_error = { "no key" } },
		  "",
		  { "skipped cluster-keys, skipped engine", "as root" } },
		{ { .load_error = { "no key" } },
		  REDIS_STATUS("\"state\": \"slow\", \"reason\": \"late\""),
		  { "skipped cluster-keys, warning engine", "raise timeout" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct cluster_facts facts = cases[i].facts;
		struct findings findings = { 0 };

		facts.redis = json_loads(cases[i].redis, 0, NULL);
		check_cluster_evaluate(&facts, &config, &findings);
		expect_findings(&findings, cases[i].outcome);
		json_decref(facts.redis);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(drop_in_is_compared_with_the_conf_file),
		cmocka_unit_test(harmful_mount_options_are_reported),
		cmocka_unit_test(a_repeated_fault_is_not_reported_as_ok),
		cmocka_unit_test(local_locking_is_a_problem_with_nas_locks),
		cmocka_unit_test(unserved_locks_are_a_problem),
		cmocka_unit_test(mountinfo_is_parsed),
		cmocka_unit_test(link_faults_are_reported),
		cmocka_unit_test(disk_faults_are_reported),
		cmocka_unit_test(host_faults_are_reported),
		cmocka_unit_test(redis_faults_are_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
