/* The doctor's judgements, from tables of facts. */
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
#include "proxy/doctor/cluster.h"
#include "proxy/doctor/disks.h"
#include "proxy/doctor/host.h"
#include "proxy/doctor/knob.h"
#include "proxy/doctor/links.h"
#include "proxy/doctor/mounts.h"
#include "proxy/doctor/presets.h"

#define COUNT(table) (sizeof(table) / sizeof((table)[0]))
#define GIB (UINT64_C(1) << 30)

/* All that is not "ok", as "level check, ...", and some words that the report must have. */
struct outcome {
	const char *remarks, *words;
};

static void
expect(struct findings *findings, struct outcome outcome)
{
	char remarks[256] = "", *report;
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
		size = strlen(remarks);
		snprintf(remarks + size, sizeof(remarks) - size, "%s%s %s", size > 0 ? ", " : "",
			 level, json_string_value(json_object_get(finding, "check")));
	}
	if (strcmp(remarks, outcome.remarks) != 0 || strstr(report, outcome.words) == NULL)
		fail_msg("expected \"%s\" with \"%s\", got:\n%s", outcome.remarks, outcome.words,
			 report);
	free(report);
	findings_clear(findings);
}

static const struct config usual = { .port = 294 };

#define LOCALHOST "[ Server \"LocalHost\" ]\n"
#define GLOBAL "[NFSMount_Global_Options]\n"

static void
drop_ins(void **state)
{
	static const struct {
		const char *before;
		unsigned port; /* of the drop-in, or 0 for none */
		const char *after;
		struct outcome outcome;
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
		struct presets presets = { .folder = "/d" };
		struct findings findings = { 0 };
		char text[DROP_IN_SIZE];

		drop_in_text(&(struct config){ .port = cases[i].port }, text);
		presets_parse(&presets, "before", cases[i].before);
		presets_parse(&presets, "ours", cases[i].port != 0 ? text : "");
		presets_parse(&presets, "after", cases[i].after);
		presets_judge(&presets, &usual, &findings);
		expect(&findings, cases[i].outcome);
		presets_clear(&presets);
	}
}

#define SOUND "nolock,nconnect=4"

static void
mount_options(void **state)
{
	static const struct {
		char *options;
		int read_ahead_kb;
		bool uncached;
		struct outcome outcome;
	} cases[] = {
		{ "rw,hard,rsize=1048576,noacl," SOUND, 1024, false, { "", "are sound" } },
		{ "rw,soft," SOUND, 1024, false, { "problem mount", "-o hard" } },
		{ "ro,softerr," SOUND, 1024, false, { "warning mount", "-o hard" } },
		{ "softreval," SOUND, 1024, false, { "", "are sound" } },
		{ "sync,acregmax=0,noac," SOUND, 1024, false, { "warning mount", "without noac" } },
		{ "sync," SOUND, 1024, false, { "warning mount", "without sync" } },
		{ "acdirmax=0," SOUND, 1024, false, { "warning mount", "actimeo=0" } },
		{ "acregmax=3600," SOUND, 1024, false, { "note mount", "3600 s" } },
		{ "noresvport," SOUND, 1024, false, { "warning mount", "noresvport" } },
		{ "nolock", 1024, false, { "warning mount", "nconnect=4" } },
		{ "rsize=32768," SOUND, 1024, false, { "warning mount", "rsize=32768" } },
		{ "rw,wsize=8192," SOUND, 1024, false, { "warning mount", "wsize=8192" } },
		{ "ro,wsize=8192," SOUND, 1024, false, { "", "are sound" } },
		{ "nconnect=4,local_lock=none", 1024, false, { "", "exclude programs" } },
		{ "nconnect=4,local_lock=flock", 1024, false, { "", "exclude programs" } },
		{ "nconnect=4,local_lock=all", 1024, false, { "", "exclude programs" } },
		{ SOUND, 128, false, { "note read-ahead", "/sys/class/bdi/0:52/read_ahead_kb" } },
		{ SOUND, 128, true, { "warning read-ahead", "cache = no" } },
		{ SOUND, 0, false, { "warning read-ahead", "only 0 KiB" } },
		{ SOUND, KNOB_UNKNOWN, false, { "skipped read-ahead", "/sys" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct mount_facts mount = {
			"/mnt", "/data",           cases[i].options,      "0:52",
			true,   cases[i].uncached, cases[i].read_ahead_kb
		};
		struct findings findings = { 0 };

		mounts_judge(&(struct mounts){ .each = &mount, .count = 1 }, &usual, &findings);
		expect(&findings, cases[i].outcome);
	}
}

static void
locks_on_the_nas(void **state)
{
	static const struct config config = { .port = 294, .locks = LOCKS_NAS };
	static const struct {
		char *options;
		struct outcome outcome;
	} cases[] = {
		{ "rw,nconnect=4,local_lock=none", { "", "taken on the NAS" } },
		{ "rw,nconnect=4,local_lock=posix", { "problem locks", "keeps locks on this" } },
		{ "rw," SOUND, { "problem locks", "mount-config" } },
		{ "ro," SOUND, { "", "exclude programs on this host" } },
	};
	struct presets presets = { .folder = "/d" };
	struct findings findings = { 0 };
	char text[DROP_IN_SIZE];

	(void)state;
	presets_parse(&presets, "ours", drop_in_text(&usual, text));
	presets_judge(&presets, &config, &findings);
	expect(&findings, (struct outcome){ "problem drop-in", "needs true" });
	presets_clear(&presets);
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct mount_facts mount = { "/mnt", "/data", cases[i].options, "0:52", true,
					     false,  1024 };

		findings = (struct findings){ 0 };
		mounts_judge(&(struct mounts){ .each = &mount, .count = 1 }, &config, &findings);
		expect(&findings, cases[i].outcome);
	}
}

static void
locks_that_cannot_be_served(void **state)
{
	struct mount_facts mount = { "/mnt", "/data", "rw,nconnect=4,local_lock=none", "0:52", true,
				     false,  1024 };
	struct mounts mounts = { .each = &mount, .count = 1, .locks_fail = true };
	struct findings findings = { 0 };

	(void)state;
	mounts_judge(&mounts, &usual, &findings);
	expect(&findings, (struct outcome){ "problem locks", "with -o nolock" });
	mount.options = "rw," SOUND;
	findings = (struct findings){ 0 };
	mounts_judge(&mounts, &usual, &findings);
	expect(&findings, (struct outcome){ "", "exclude programs on this host" });
}

static void
mount_table(void **state)
{
	static const char table[] =
		"1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
		"2 1 0:9001 / /a\\040\\033b rw - nfs localhost:/data rw," SOUND
		",port=294,addr=127.0.0.1\n"
		"3 1 0:9002 / /c rw master:2 - nfs localhost:/data/c rw," SOUND
		",port=294,addr=::1\n"
		"4 1 0:9003 / /d rw - nfs localhost:/data rw,port=7,addr=127.0.0.1\n"
		"5 1 0:9004 / /e rw - nfs nas:/data rw,soft,addr=192.0.2.1\n"
		"6 - nfs\n";
	struct findings findings = { 0 };
	struct mounts mounts;
	char path[32];
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], table, strlen(table)), strlen(table));
	close(ends[1]);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	mounts_look(&mounts, path, &(struct config){ .port = 294 });
	close(ends[0]);
	mounts_judge(&mounts, &usual, &findings);
	expect(&findings,
	       (struct outcome){
		       "skipped read-ahead, note locks, skipped read-ahead, warning mount",
		       "/c: its locks do not exclude those taken under /a \\x1bb\n" });
	mounts_clear(&mounts);
}

#define WAY(name, size) .out = { name }, .home = { name }, .mtu = (size)
#define PASSES(size) .knock = { .connected = true, .path_mtu = (size) }

static void
links(void **state)
{
	static const struct {
		struct link_facts link;
		const char *local;
		struct outcome outcome;
	} cases[] = {
		{ { PASSES(9000), .route = { WAY("a", 9000) } }, NULL, { "", "go by a" } },
		{ { PASSES(1500), .route = { WAY("a", 9000) } },
		  NULL,
		  { "warning mtu", "only 1500" } },
		{ { PASSES(8988), .route = { WAY("a", 9000) } }, NULL, { "", "go by a" } },
		{ { PASSES(1500), .route = { WAY("a", 1500) } },
		  NULL,
		  { "warning mtu", "ip link set dev a mtu 9000" } },
		{ { .knock = { .connected = true, .swallowed = true },
		    .route = { WAY("a", 9000) } },
		  NULL,
		  { "problem mtu", "small packets pass" } },
		{ { .knock.error = ETIMEDOUT, .route = { WAY("a", 9000) } },
		  NULL,
		  { "problem link, skipped mtu", "check the cable" } },
		{ { .knock.error = ENETUNREACH, .route.error = ENETUNREACH },
		  NULL,
		  { "problem link", "add a route" } },
		{ { .knock.error = EADDRNOTAVAIL, .route.error = ENETUNREACH },
		  "192.0.2.1",
		  { "problem link", "out of local" } },
		{ { .host = "nas", .reason = "unknown" },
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
		{ { PASSES(9000),
		    .route = { .out = "a", .home = "b", .home_index = 3, .mtu = 9000 } },
		  "192.0.2.1",
		  { "warning return-path", "ip route add 192.0.2.11 dev b table 1003" } },
		{ { PASSES(9000),
		    .route = { .out = "a", .home = "b", .strict = true, .mtu = 9000 } },
		  "192.0.2.1",
		  { "problem return-path", "rp_filter" } },
		{ { PASSES(9000), .route = { WAY("a", 9000), .strict = true, .sibling = "b" } },
		  "192.0.2.1",
		  { "", "go by a" } },
		{ { PASSES(9000),
		    .route = { WAY("a", 9000), .sibling = "b", .sibling_answers = true } },
		  "192.0.2.1",
		  { "warning return-path", "arp_ignore=1" } },
		{ { PASSES(9000), .route = { WAY("a", 9000), .sibling = "b" } },
		  NULL,
		  { "note return-path", "in local" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct link_facts each[] = { cases[i].link,
					     { PASSES(9000), .route = { WAY("z", 9000) } },
					     { PASSES(9100), .route = { WAY("y", 9100) } } };
		struct findings findings = { 0 };

		each[0].export = each[1].export = "/data";
		each[2].export = "/other";
		assert_true(address_parse(&each[0].knock.server, "192.0.2.11"));
		if (cases[i].local != NULL)
			assert_true(address_parse(&each[0].knock.local, cases[i].local));
		each[0].route.source = each[0].knock.local;
		links_judge(&(struct links){ each, COUNT(each) }, &findings);
		expect(&findings, cases[i].outcome);
	}
}

#define ROOMY .answered = true, .size = 100 * GIB, .available = 50 * GIB
#define TIGHT .answered = true, .size = 100 * GIB, .available = 9 * GIB

static void
disks(void **state)
{
	static const struct {
		struct disk_facts disk;
		struct outcome outcome;
	} cases[] = {
		{ { ROOMY }, { "", "/b: 50G of 100G" } },
		{ { .answered = false }, { "problem disk", "not answered" } },
		{ { .answered = true, .error = EACCES }, { "skipped disk", "as root" } },
		{ { .answered = true, .error = EIO }, { "problem disk", "replace" } },
		{ { ROOMY, .state = "failed", .reason = "why" },
		  { "problem disk", "failed: why" } },
		{ { ROOMY, .state = "full" }, { "warning disk", "full" } },
		{ { ROOMY, .read_only = true }, { "problem disk", "read-only" } },
		{ { ROOMY, .medium = MEDIUM_MEMORY }, { "warning disk", "block_memory" } },
		{ { ROOMY, .medium = MEDIUM_NETWORK }, { "problem disk", "local disk" } },
		{ { ROOMY, .rotational = true, .device = "sdb" }, { "warning disk", "sdb" } },
		{ { ROOMY, .rotational = true, .device = "vdb" }, { "note disk", "vdb" } },
		{ { TIGHT }, { "note disk", "min_free is 10G" } },
		{ { TIGHT, .state = "up" }, { "warning disk", "min_free is 10G" } },
		{ { TIGHT, .state = "up", .cached = 80 * GIB }, { "", "9.0G of 100G" } },
		{ { ROOMY, .file_system = 1 }, { "warning disk", "same device as /a" } },
		{ { ROOMY, .device = "sda" }, { "warning disk", "same device as /a" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct disk_facts each[] = { { "/a", ROOMY, .file_system = 1, .device = "sda" },
					     cases[i].disk };
		struct findings findings = { 0 };

		each[1].path = "/b";
		disks_judge(each, COUNT(each), (struct config_amount){ .share = 0.1 }, &findings);
		expect(&findings, cases[i].outcome);
	}
}

#define LOCAL_LOCKS "locks = local\n"
#define ALL UINT64_MAX

static void
hosts(void **state)
{
	static const struct {
		const char *settings, *status;
		uint64_t capabilities;
		int first_open_port;
		struct outcome outcome;
	} cases[] = {
		{ LOCAL_LOCKS, "{}", ALL, 1024, { "", "all that it needs" } },
		{ LOCAL_LOCKS,
		  "",
		  ALL,
		  1024,
		  { "problem daemon, skipped capabilities", "start it" } },
		{ LOCAL_LOCKS, "{\"version\": \"0\"}", ALL, 1024, { "note daemon", "restart" } },
		{ LOCAL_LOCKS,
		  "{\"warnings\": [\"tight; raise it\"]}",
		  ALL,
		  1024,
		  { "warning daemon", "->  raise it" } },
		{ "",
		  "{\"warnings\": [\"no locks: gone; start it\"], \"lock_trouble\": \"gone; start "
		  "it\"}",
		  ALL,
		  1024,
		  { "warning locks", "->  start it" } },
		{ "[cache]\ndisk_size = 1G",
		  "{}",
		  ALL,
		  1024,
		  { "warning conf", "->  set \"dirs\"" } },
		{ LOCAL_LOCKS, "{}", ~(1U << 10), 1024, { "problem capabilities", "NET_BIND" } },
		{ LOCAL_LOCKS, "{}", ~(1U << 14), 1024, { "warning capabilities", "IPC_LOCK" } },
		{ LOCAL_LOCKS,
		  "{}",
		  ~(1U << 24),
		  1024,
		  { "warning capabilities", "SYS_RESOURCE" } },
		{ LOCAL_LOCKS, "{}", ALL, 1023, { "problem low-ports", "port_start=1024" } },
		{ LOCAL_LOCKS, "{}", ALL, KNOB_UNKNOWN, { "skipped low-ports", "/proc/sys" } },
		{ LOCAL_LOCKS "unprivileged_clients = yes",
		  "{}",
		  ALL,
		  1024,
		  { "warning low-ports", "high ports" } },
		{ LOCAL_LOCKS "port = 2049",
		  "{}",
		  ALL,
		  1024,
		  { "warning low-ports", "port 2049" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct host_facts host = { .status = json_loads(cases[i].status, 0, NULL),
					   .capabilities = cases[i].capabilities,
					   .first_open_port = cases[i].first_open_port };
		struct findings findings = { 0 };
		struct config *config;
		char text[256], *errors;

		snprintf(text, sizeof(text), "[export /data]\nservers = 192.0.2.11\n[proxy]\n%s\n",
			 cases[i].settings);
		config = config_parse("conf", text, strlen(text), &errors);
		assert_non_null(config);
		host.capabilities_known = host.status != NULL;
		host_judge(&host, config, &findings);
		expect(&findings, cases[i].outcome);
		json_decref(host.status);
		config_free(config);
	}
}

#define ENGINE(node) "{\"state\": \"up\", \"nodes\": [{\"server\": \"v:1\", " node "}]}"
#define LIMITED(policy)                                                                            \
	ENGINE("\"state\": \"up\", \"has_maxmemory\": true, \"policy\": \"" policy "\"")

static void
engines(void **state)
{
	static const struct config_cluster config = { .password_file = (char *)"/p" };
	static const struct {
		struct cluster_facts facts;
		const char *engine;
		struct outcome outcome;
	} cases[] = {
		{ { .root = true }, LIMITED("volatile-lru"), { "", "lets this host in" } },
		{ { .root = true },
		  LIMITED("volatile-lfu"),
		  { "warning engine-memory", "no idle times" } },
		{ { .root = true },
		  LIMITED("allkeys-lru"),
		  { "note engine-memory", "may evict news" } },
		{ { .root = true },
		  LIMITED("noeviction"),
		  { "note engine-memory", "refuses news" } },
		{ { .root = true },
		  ENGINE("\"state\": \"up\""),
		  { "warning engine-memory", "no maxmemory" } },
		{ { .root = true },
		  ENGINE("\"state\": \"connecting\""),
		  { "problem engine", "not been reached" } },
		{ { .password_is_public = true },
		  LIMITED("volatile-lru"),
		  { "warning cluster-keys", "can read /p" } },
		{ { .failure = { "no key" } },
		  "",
		  { "skipped cluster-keys, skipped engine", "as root" } },
		{ { .failure = { "no key" } },
		  ENGINE("\"state\": \"slow\", \"reason\": \"late\""),
		  { "skipped cluster-keys, warning engine", "raise timeout" } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct cluster_facts facts = cases[i].facts;
		struct findings findings = { 0 };

		facts.engine = json_loads(cases[i].engine, 0, NULL);
		cluster_judge(&facts, &config, &findings);
		expect(&findings, cases[i].outcome);
		json_decref(facts.engine);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(drop_ins),
		cmocka_unit_test(mount_options),
		cmocka_unit_test(locks_on_the_nas),
		cmocka_unit_test(locks_that_cannot_be_served),
		cmocka_unit_test(mount_table),
		cmocka_unit_test(links),
		cmocka_unit_test(disks),
		cmocka_unit_test(hosts),
		cmocka_unit_test(engines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
