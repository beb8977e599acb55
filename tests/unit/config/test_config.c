/*
 * Tests conf files as people write them: the settings that each loads to, or the errors that it
 * gets.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/config/config.h"

#define EXPORT "[export /data]\n"
#define MINIMAL EXPORT "servers = 192.0.2.11\n"
#define NAME_80 "01234567890123456789012345678901234567890123456789012345678901234567890123456789"
#define PROXY MINIMAL "[proxy]\n"
#define RULE MINIMAL "[rule r]\n"
#define CACHE MINIMAL "[cache]\n"
#define SHARED MINIMAL "cluster_name = d\n"
#define CLUSTER SHARED "[cluster]\nkey_file = /k\n"
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct config_example {
	const char *text, *expected;
};

static struct config *
load(const char *text, size_t size)
{
	char *errors;
	struct config *config = config_parse("conf", text, size, &errors);

	if (config == NULL)
		fail_msg("%s\nwas refused: %s", text, errors);
	return config;
}

static char *
load_and_print(const char *text, size_t size)
{
	struct config *config = load(text, size);
	char *printed;
	FILE *out = open_memstream(&printed, &size);

	config_print(config, out);
	fclose(out);
	config_free(config);
	return printed;
}

/*
 * Checks that the printed settings contain `expected`, and that they load to the same settings
 * again.
 */
static void
expect_loaded(const char *text, size_t size, const char *expected)
{
	char *printed = load_and_print(text, size),
	     *again = load_and_print(printed, strlen(printed));

	if (strstr(printed, expected) == NULL)
		fail_msg("%s\nloaded without %s:\n%s", text, expected, printed);
	assert_string_equal(printed, again);
	free(printed);
	free(again);
}

static void
expect_refused(const char *text, size_t size, const char *expected)
{
	char *errors;

	if (config_parse("conf", text, size, &errors) != NULL)
		fail_msg("%s\nwas accepted", text);
	if (strstr(errors, expected) == NULL)
		fail_msg("%s\nwas not told %s, but: %s", text, expected, errors);
	free(errors);
}

static void
two_lines_get_the_defaults(void **state)
{
	struct config *config = load(MINIMAL, strlen(MINIMAL));
	const struct config_export *export = &config->exports[0];

	(void)state;
	assert_int_equal(config->export_count, 1);
	assert_string_equal(export->name, "/data");
	assert_string_equal(export->path, "/data");
	assert_int_equal(export->server_count, 1);
	assert_int_equal(export->local_count, 0);
	assert_int_equal(export->port, CONFIG_AUTO);
	assert_int_equal(export->routing, ROUTING_ADAPTIVE);
	assert_int_equal(export->link_timeout, 2000000000);
	assert_true(export->cache && !export->read_only && !config->unprivileged_clients);
	assert_false(export->prefetch);
	assert_true(config->block_memory.share == 0.1 && config->min_free.share == 0.1);
	assert_int_equal(config->dirs.count, 0);
	assert_int_equal(config->disk_size, CONFIG_UNLIMITED);
	assert_int_equal(config->port, 294);
	assert_int_equal(config->buffers, 256 << 20);
	assert_int_equal(config->log_level, LOG_LEVEL_INFO);
	assert_string_equal(config->control, "/run/nfsplus/control.sock");
	config_free(config);
}

static void
every_form_loads_and_prints_back(void **state)
{
	static const struct config_example examples[] = {
		{ EXPORT "servers = 192.0.2.255-192.0.3.0", "= 192.0.2.255, 192.0.3.0\n" },
		{ EXPORT "servers = 192.0.2.9 - 10", "= 192.0.2.9, 192.0.2.10\n" },
		{ EXPORT "servers = 2001:DB8::f-10", "= 2001:db8::f, 2001:db8::10\n" },
		{ EXPORT "servers = [2001:db8::1]-[2001:db8::2]", "= 2001:db8::1, 2001:db8::2\n" },
		{ EXPORT "servers = ::ffff:192.0.2.1 fe80::1%lo", "= 192.0.2.1, fe80::1%lo\n" },
		{ EXPORT "servers = a~b\tc,,nas-1.example.,", "= a, b, c, nas-1.example.\n" },
		{ EXPORT "servers = a+b c + 192.0.2.1 d", "= a+b, c+192.0.2.1, d\n" },
		{ EXPORT "servers = \"a\", 'b' ; c", "= a, b\n" },
		{ EXPORT "servers =\n a, # one\n\n# b\n\t[fd00::1]\n fd00::2",
		  "= a, fd00::1, fd00::2\n" },
		{ EXPORT "  servers = a\n  port = 2049\n  mount-port: 5",
		  "port = 2049\nmount_port = 5\n" },
		{ MINIMAL "max_addresses = 4", "max_addresses = 4\n" },
		{ MINIMAL "local = 192.0.2.1-2", "local = 192.0.2.1, 192.0.2.2\n" },
		{ "\xef\xbb\xbf[ EXPORT\t/Data/ ] ; x\r\nSERVERS\t=\ta\r\n",
		  "[export /Data]\nservers = a\n" },
		{ "[export /a]\rservers\xc2\xa0=\xc2\xa0x\r", "servers = x\n" },
		{ "[export \"/a #1]\"]\nservers = a", "path = \"/a #1]\"\n" },
		{ "[export //]\nservers = a", "path = /\n" },
		{ MINIMAL "  [export /data/x]\nservers = a", "[export /data/x]\n" },
		{ MINIMAL "path = /vol//./bob's/, # note", "path = \"/vol/bob's\"\n" },
		{ MINIMAL "path = /a#b=c", "path = \"/a#b=c\"\n" },
		{ MINIMAL "routing = 'Round_Robin'", "routing = round-robin\n" },
		{ MINIMAL "read_only = TRUE;\ncache = off#x", "read_only = yes\ncache = no\n" },
		{ MINIMAL "link_timeout = 1.5", "link_timeout = 1500ms\n" },
		{ MINIMAL "link_timeout = 10.25 ms", "link_timeout = 10.250000ms\n" },
		{ MINIMAL "link_timeout = 0.5h", "link_timeout = 30m\n" },
		{ MINIMAL, "ttl = 0s\ndir_ttl = 5s\nprefetch = no\ntls = no\ntls_ca = system\n" },
		{ MINIMAL, "tls_cert = none\ntls_key = auto\ntls_alpn = optional\n" },
		{ MINIMAL,
		  "cluster_name = none\ncluster_leases = no\n\n[cache]\nmetadata_memory = 5%\n" },
		{ MINIMAL "TLS = on\ntls-ca = 'System'\ntls_name = \"NAS.example.\" # x",
		  "tls = yes\ntls_ca = system\ntls_name = NAS.example.\n" },
		{ MINIMAL "tls = yes\ntls_name = [2001:db8::1]\ntls_cert = /a b\ntls_key = /c//d",
		  "tls_name = 2001:db8::1\ntls_cert = \"/a b\"\ntls_key = /c/d\n" },
		{ MINIMAL "ttl = Forever\ndir-ttl = 24h", "ttl = forever\ndir_ttl = 1d\n" },
		{ RULE "path = /data//x/\nttl = 1d",
		  "[rule r]\npath = /data/x\ncache = yes\nttl = 1d\ndir_ttl = 5s\n" },
		{ MINIMAL "[rule my sets]\npath = /data", "[rule \"my sets\"]\n" },
		{ CACHE "metadata_memory = 1m # not 5%", "metadata_memory = 1M\n" },
		{ CACHE "metadata_memory = 7 %", "metadata_memory = 7%\n" },
		{ CACHE "metadata_memory = 0.29%", "metadata_memory = 0.290000%\n" },
		{ MINIMAL, "block_memory = 10%\ndirs = none\ndisk_size = none\nmin_free = 10%\n" },
		{ RULE "path = /data/x", "prefetch = no\nquota = none\ntier = any\n" },
		{ MINIMAL "prefetch = on\n[rule r]\npath = /data/x\nquota = 1m\ntier = Memory",
		  "prefetch = yes\nquota = 1M\ntier = memory\n" },
		{ MINIMAL "prefetch = on\n[rule r]\npath = /data/x\nprefetch = no",
		  "prefetch = no\nquota" },
		{ RULE "path = /data/x\ntier = disk\n[cache]\ndirs = /a", "tier = disk\n" },
		{ CACHE "block_memory = 1M\ndisk_size = 4 MB",
		  "= 1M\ndirs = none\ndisk_size = 4M\n" },
		{ CACHE "min_free = 0", "min_free = 0\n" },
		{ CACHE "min_free = 0%", "min_free = 0\n" },
		{ CACHE "min_free = 99.5%", "min_free = 99.500000%\n" },
		{ CACHE "min_free = 20G", "min_free = 20G\n" },
		{ CACHE "dirs = 'None';", "dirs = none\n" },
		{ CACHE "dirs = /a~/ab/ ~ /c\t/d//e,,/bob's;",
		  "= /a, /ab, /c, /d/e, \"/bob's\"\n" },
		{ CACHE "dirs =\n /a, # one\n\n\t'/b c'\n /d,", "= /a, \"/b c\", /d\n" },
		{ CACHE "dirs = \"/a~1\" \"/b,c #d\" # e", "= \"/a~1\", \"/b,c #d\"\n" },
		{ CACHE "dirs = /x,\xc2\xa0/z", "= /x, /z\n" },
		{ PROXY "buffers = 512 mb", "buffers = 512M\n" },
		{ PROXY "buffers = 1.5GiB", "buffers = 1536M\n" },
		{ PROXY "threads = AUTO\nrpcbind = no", "rpcbind = no\n" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(examples); i++)
		expect_loaded(examples[i].text, strlen(examples[i].text), examples[i].expected);
}

static void
errors_give_line_cause_and_fix(void **state)
{
	static const struct config_example examples[] = {
		{ "", "conf:1: there is no export" },
		{ "servers = a", "conf:1: \"servers\" comes before any section" },
		{ "[exprot /a]", "conf:1: unknown section [exprot /a]; did you mean \"export\"?" },
		{ "[/a]", "did you mean [export /a]?" },
		{ "[export /a\nservers = a", "conf:1: the section header" },
		{ "[export]\nservers = a", "conf:1: [export] needs a name" },
		{ "[export a]\nservers = a", "conf:1: export: \"a\" must start with \"/\"" },
		{ "[export /a/..]\nservers = a", "must not have \"..\"" },
		{ EXPORT, "conf:1: [export /data] needs \"servers\"" },
		{ MINIMAL "[export /data/]",
		  "conf:3: duplicate section [export /data/], first on line 1" },
		{ PROXY "[proxy]", "conf:4: duplicate section" },
		{ MINIMAL "[caches]", "conf:3: unknown section" },
		{ MINIMAL "Servers = b",
		  "conf:3: duplicate key \"servers\" in [export /data], first on line 2" },
		{ MINIMAL "threads = 2", "it belongs in [proxy]" },
		{ MINIMAL "timeout = 2", "did you mean \"link_timeout\"?" },
		{ MINIMAL "tls_ca = /ca.pem", "conf:3: tls_ca: it does not turn TLS on" },
		{ MINIMAL "tls = yes\ntls_ca = none", "must start with \"/\"" },
		{ MINIMAL "tls = yes\ntls_key = /k", "conf:4: tls_key: it needs its certificate" },
		{ MINIMAL "tls = yes\ntls_name = *.example", "give one host name or address" },
		{ MINIMAL "tls = yes\ntls_name = .example", "give one host name or address" },
		{ MINIMAL "tls = yes\ntls_name = \"\"", "give one host name or address" },
		{ MINIMAL "ttl = never", "give a time, such as 500ms or 1.5s, or forever" },
		{ MINIMAL "ttl = 9223372036.854775807", "out of range" },
		{ MINIMAL "[rule]\npath = /data", "conf:3: [rule] needs a name" },
		{ RULE "ttl = 1d", "conf:3: [rule r] needs \"path\"" },
		{ RULE "path = /database", "conf:4: path: \"/database\" is in no export" },
		{ RULE "path = /data/x\n[rule s]\npath = /data/x/",
		  "conf:6: path: \"/data/x\" is that of [rule r] too" },
		{ RULE "path = /data/x\n[rule r]\npath = /data/y", "conf:5: duplicate section" },
		{ CACHE "metadata_memory = 5", "give 1M to 16T, or a percentage" },
		{ CACHE "metadata_memory = 0%", "out of range" },
		{ CACHE "metadata_memory = 101%", "out of range" },
		{ CACHE "metadata_memory = 2,5%", "give a percentage" },
		{ RULE "path = /data\nquota = 0", "give 1M to 16384T, or none" },
		{ RULE "path = /data\nquota = 10%", "give a size, such as 512M or 1.5G, or none" },
		{ RULE "path = /data\ntier = disks", "did you mean \"disk\"?" },
		{ RULE "path = /data\ntier = disk", "conf:5: tier: \"disk\" needs a cache disk" },
		{ CACHE "block_memory = 1023K", "give 1M to 16T, or a percentage" },
		{ CACHE "disk_size = 4095K", "give 4M to" },
		{ CACHE "min_free = 100%", "out of range" },
		{ CACHE "min_free = 10", "a percentage, or 0" },
		{ CACHE "dirs = ,", "conf:4: \"dirs\" lists no directory" },
		{ CACHE "dirs = /a\n\n /my disk",
		  "conf:6: dirs: \"disk\" must start with \"/\"; put quotes" },
		{ CACHE "dirs = /a~1", "put quotes" },
		{ CACHE "dirs = none, /a", "\"none\" must start with" },
		{ CACHE "dirs = ~/cache", "\"~/cache\" starts with \"~\", which is not expanded" },
		{ CACHE "dirs = /a,~/cache", "not expanded" },
		{ CACHE "dirs = \"/a, /b\"", "looks like several paths" },
		{ CACHE "dirs = /a:/b", "looks like several paths" },
		{ CACHE "dirs = /a; /old", "may end in a comment" },
		{ CACHE "dirs = \"/a b", "stray quote" },
		{ CACHE "dirs = /a/../b", "must not have \"..\"" },
		{ CACHE "dirs = /a /b //a/", "\"/a\" is listed twice" },
		{ CACHE "dirs = /a /a/b", "\"/a/b\" is inside \"/a\"" },
		{ CACHE "dirs = /a/b /", "\"/\" holds \"/a/b\"" },
		{ MINIMAL "\x1b[2J = 1", "\"\\x1b[2J\"" },
		{ MINIMAL "\xef\xbb\xbf[proxy]", "conf:3: \"\\xef\\xbb\\xbf[proxy]\" is neither" },
		{ MINIMAL "= 1", "conf:3: \"= 1\" is neither" },
		{ MINIMAL "fd00::1", "conf:3: \"fd00::1\" is neither" },
		{ MINIMAL "  read_only yes", "conf:3: \"read_only yes\" is neither" },
		{ MINIMAL "port = 1\n 2", "conf:4: \"2\" is not \"key = value\"" },
		{ MINIMAL "port =", "conf:3: \"port\" has no value" },
		{ MINIMAL "port = 65536", "give 1 to 65535, or auto" },
		{ MINIMAL "port = 18446744073709551617", "out of range" },
		{ MINIMAL "port = -1", "give a whole number" },
		{ MINIMAL "routing = adaptve", "did you mean \"adaptive\"?" },
		{ MINIMAL "link_timeout = 1,5s", "give a time" },
		{ MINIMAL "path = /a; old", "may end in a comment" },
		{ MINIMAL "path = /caf\xe9",
		  "\"/caf\\xe9\" has a control character, or is not UTF-8" },
		{ MINIMAL "local = nas", "is not an address or a range" },
		{ MINIMAL "local = ::1", "conf:3: local: no IPv4 address" },
		{ PROXY "locks = remote", "choose from: local, nas" },
		{ MINIMAL "[limit a]\nuid = \"1, 2\"", "is a list inside quotes" },
		{ MINIMAL "[export /" NAME_80 NAME_80 NAME_80 NAME_80
			  "]\nservers = a\n[rule a]\npath = /x",
		  "choose from: /data, ...\n" },
		{ PROXY "buffers = 256", "give 8M to 1T" },
		{ EXPORT "servers = ,", "conf:2: \"servers\" lists no address" },
		{ EXPORT "servers = a\n\n  192.0.2.256",
		  "conf:4: servers: \"192.0.2.256\" is not" },
		{ EXPORT "servers = 192.0.2.l1", "is not an address" },
		{ EXPORT "servers = 192.0.2.011", "no leading zeros" },
		{ EXPORT "servers = 192.0.2.1-300", "is not an address" },
		{ EXPORT "servers = 192.0.2.14-11", "runs backwards" },
		{ EXPORT "servers = 192.0.2.1-::1", "mixes IPv4 and IPv6" },
		{ EXPORT "servers = 192.0.2.1-3 192.0.2.2", "lists 192.0.2.2 a second time" },
		{ EXPORT "servers = [fd00::1]:2049", "port goes in \"port\"" },
		{ EXPORT "servers = nas:/data", "goes in \"path\"" },
		{ EXPORT "servers = 192.0.2.0/24", "give a range" },
		{ EXPORT "servers = a; b", "separate items with commas" },
		{ EXPORT "servers = ::1\nport = 294", "conf:3: port: 294 on ::1 is the proxy" },
		{ EXPORT "servers = a+", "each side" },
		{ EXPORT "servers = a+192.0.2.1-2", "cannot join" },
		{ EXPORT "servers = 0.0.0.0", "not the address of one host" },
		{ EXPORT "servers = fe80::1", "add its interface" },
		{ EXPORT "servers = fd00::-fdff::", "limit of 256 links" },
		{ EXPORT "servers = 10.0.0.1-129\nlocal = 10.1.0.1-2", "make 258 links" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(examples); i++)
		expect_refused(examples[i].text, strlen(examples[i].text), examples[i].expected);
}

static void
errors_come_together_in_order_and_once(void **state)
{
	static const char text[] = "[export /a]\nport = x\n[export /b]\nserver = a\n";
	char *errors;

	(void)state;
	assert_null(config_parse("conf", text, strlen(text), &errors));
	assert_string_equal(
		errors,
		"conf:1: [export /a] needs \"servers\". "
		"The NAS's addresses, ranges of addresses and host names.\n"
		"conf:2: port: \"x\" is not valid; give a whole number, or auto\n"
		"conf:4: unknown key \"server\" in [export /b]; did you mean \"servers\"?\n");
	free(errors);
}

static void
long_lines_and_names_stay_whole(void **state)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	struct config *config;

	(void)state;
	fprintf(out, "#%05000d\n[export /%0199d]\nservers =", 0, 7);
	for (int i = 0; i < CONFIG_MAX_LINKS; i++)
		fprintf(out, " node-%03d.nas.example,", i);
	fclose(out);
	config = load(text, size);
	assert_int_equal(strlen(config->exports[0].name), 200);
	assert_int_equal(config->exports[0].server_count, CONFIG_MAX_LINKS);
	assert_string_equal(config->exports[0].servers[255].host, "node-255.nas.example");
	config_free(config);
	free(text);
}

static void
utf16_needs_a_byte_order_mark_and_binary_is_refused(void **state)
{
	static const char narrow[] = "[export /caf\xe9]\r\nservers = a\r\n";
	char little[2 * sizeof(narrow)] = "\xff\xfe", big[2 * sizeof(narrow)] = "\xfe\xff";

	(void)state;
	for (size_t i = 0; narrow[i] != '\0'; i++)
		little[2 * i + 2] = big[2 * i + 3] = narrow[i];
	expect_loaded(little, sizeof(little), "[export /caf\xc3\xa9]\n");
	expect_loaded(big, sizeof(big), "[export /caf\xc3\xa9]\n");
	expect_refused(little + 2, sizeof(little) - 2, "iconv -f UTF-16LE -t UTF-8");
	expect_refused(little, sizeof(little) - 1, "not text");
	expect_refused(MINIMAL "\0port = 1", sizeof(MINIMAL) + 8, "conf:3: this is not text");
}

static void
limits_are_exact(void **state)
{
	const size_t limit = (size_t)CONFIG_MAX_BYTES;
	char *text = calloc(limit + 2, 1);
	size_t size = 0;

	(void)state;
	for (int i = 0; i < CONFIG_MAX_EXPORTS; i++)
		size += (size_t)sprintf(text + size, "[export /%d]\nservers = a\n", i);
	memset(text + size, '\n', limit + 1 - size);
	expect_loaded(text, limit, "[export /63]");
	expect_refused(text, limit + 1, "limit of 1 MiB");
	expect_refused(text, size + (size_t)sprintf(text + size, MINIMAL), "limit of 64 exports");
	expect_loaded(text, (size_t)sprintf(text, PROXY "control = /%0106d", 1), "01\n");
	expect_refused(text, (size_t)sprintf(text, PROXY "control = /%0107d", 1),
		       "the limit is 107");
	size = (size_t)sprintf(text, CACHE "dirs =");
	for (int i = 0; i < CONFIG_MAX_DIRS; i++)
		size += (size_t)sprintf(text + size, " /%d", i);
	expect_loaded(text, size, ", /31\n");
	expect_refused(text, size + (size_t)sprintf(text + size, " /x"), "limit of 32 directories");
	free(text);
}

static void
locks_are_on_the_nas_unless_set_to_local(void **state)
{
	static const char *const texts[] = { PROXY "locks = local", MINIMAL, PROXY "rpcbind = no",
					     PROXY "port = 295" };

	(void)state;
	for (size_t i = 0; i < COUNT(texts); i++) {
		struct config *config = load(texts[i], strlen(texts[i]));

		assert_int_equal(config->locks, i == 0 ? LOCKS_LOCAL : LOCKS_NAS);
		assert_int_equal(config->warning_count, 0);
		config_free(config);
	}
}

static void
a_rule_inherits_from_the_nearest_export(void **state)
{
	static const char text[] = "[rule deep]\npath = /data/x/y\ndir_ttl = 1\n"
				   "[rule beside]\npath = /data/xy\n"
				   "[export /]\nservers = a\n" MINIMAL "cache = no\n"
				   "[export /data/x]\nservers = a\nttl = forever\n";
	struct config *config = load(text, strlen(text));
	const struct config_rule *deep = &config->rules[0], *beside = &config->rules[1];

	(void)state;
	assert_int_equal(deep->export, 2);
	assert_true(deep->cache && deep->ttl == CONFIG_FOREVER && deep->dir_ttl == 1000000000);
	assert_int_equal(beside->export, 1);
	assert_true(!beside->cache && beside->ttl == 0);
	assert_ptr_equal(config_find_export(config, "/other"), &config->exports[0]);
	assert_ptr_equal(config_find_rule(config, 2, "/data/x/y/z"), deep);
	assert_null(config_find_rule(config, 1, "/data/x/y/z"));
	assert_int_equal(config_caching_at(config, 2, "/data/x/y/z").ttl, deep->ttl);
	assert_int_equal(config_caching_at(config, 2, "/data/x/y/z").cache, deep->cache);
	assert_int_equal(config_caching_at(config, 1, "/data/x/y/z").ttl, config->exports[1].ttl);
	assert_int_equal(config_caching_at(config, 1, "/data/x/y/z").cache,
			 config->exports[1].cache);
	config_free(config);
}

static void
a_ttl_on_a_whole_writable_export_warns(void **state)
{
	static const struct {
		const char *text;
		size_t warnings;
	} examples[] = {
		{ "ttl = 1d", 1 },
		{ "[rule r]\npath = /data\nttl = 1d", 1 },
		{ "[rule r]\npath = /data/sets\nttl = 1d", 0 },
		{ "ttl = 1d\nread_only = yes", 0 },
		{ "ttl = 1d\ncache = no", 0 },
		{ "dir_ttl = 1d", 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(examples); i++) {
		char text[256];
		struct config *config;

		snprintf(text, sizeof(text), "[proxy]\nlocks = local\n" MINIMAL "%s",
			 examples[i].text);
		config = load(text, strlen(text));
		assert_int_equal(config->warning_count, examples[i].warnings);
		config_free(config);
	}
}

static void
cache_keys_with_no_effect_warn(void **state)
{
	static const struct config_example examples[] = {
		{ "[cache]\ndisk_size = 1G", "disk_size has no effect" },
		{ "[cache]\ndisk_size = 1G\ndirs = /a", NULL },
		{ "cache = no\nprefetch = yes", "prefetch in [export /data] has no effect" },
		{ "cache = no\nprefetch = yes\n[rule r]\npath = /data/x\ncache = yes", NULL },
		{ "prefetch = yes\n[rule r]\npath = /data/x\ncache = no", NULL },
		{ "[rule r]\npath = /data/x\ncache = no\nprefetch = yes", "prefetch in [rule r]" },
		{ "cache = no\n[rule r]\npath = /data/x\nquota = 1G", "quota in [rule r]" },
		{ "cache = no\n[rule r]\npath = /data/x\ntier = memory", "tier in [rule r]" },
		{ "cache = no\n[rule r]\npath = /data/x\nquota = none\ntier = any", NULL },
		{ "[rule r]\npath = /data/x\nquota = 1G\ntier = memory\nprefetch = yes", NULL },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(examples); i++) {
		char text[256];
		struct config *config;

		snprintf(text, sizeof(text), "[proxy]\nlocks = local\n" MINIMAL "%s",
			 examples[i].text);
		config = load(text, strlen(text));
		assert_int_equal(config->warning_count, examples[i].expected != NULL ? 1 : 0);
		if (examples[i].expected != NULL)
			assert_non_null(strstr(config->warnings[0], examples[i].expected));
		config_free(config);
	}
}

static void
invalid_dirs_is_not_also_reported_missing(void **state)
{
	static const char text[] = RULE "path = /data\ntier = disk\n[cache]\ndirs = nvme";
	char *errors;

	(void)state;
	assert_null(config_parse("conf", text, strlen(text), &errors));
	assert_non_null(strstr(errors, "conf:7: dirs:"));
	assert_null(strstr(errors, "tier"));
	free(errors);
}

#ifdef HAVE_HIREDIS

static void
cluster_section_loads_or_reports_why_not(void **state)
{
	static const struct config_example good[] = {
		{ CLUSTER "servers = a, b:7000 A:7000", "servers = a:6379, b:7000, A:7000\n" },
		{ CLUSTER "servers = [FD00:0::7]:1,\n  [::1]", "= [fd00::7]:1, [::1]:6379\n" },
		{ CLUSTER "memcached = a, b:1", "memcached = a:11211, b:1\nservers = none\n" },
		{ CLUSTER "servers = a", "memcached = none\n" },
		{ CLUSTER "servers = a~b:1", "servers = a:6379, b:1\n" },
		{ CLUSTER "memcached = 192.0.2.1 - 2:7,\n  192.0.2.255-192.0.3.0 # x",
		  "= 192.0.2.1:7, 192.0.2.2:7, 192.0.2.255:11211, 192.0.3.0:11211\n" },
		{ CLUSTER "memcached = [fd00::f-10]:7 [fd00::1]-[fd00::2], node-1",
		  "= [fd00::f]:7, [fd00::10]:7, [fd00::1]:11211, [fd00::2]:11211, node-1:11211\n" },
		{ CLUSTER "servers = a\ntls_ca = /ca", "tls = yes\n" },
		{ CLUSTER "servers = a\ntls_ca = /ca\ntls = no", "tls = no\ntls_ca = /ca\n" },
	};
	static const struct config_example bad[] = {
		{ CLUSTER, "conf:4: [cluster] needs \"memcached\", or \"servers\"" },
		{ CLUSTER "memcached = 192.0.2.9-1", "runs backwards" },
		{ CLUSTER "memcached = 192.0.2.1-3, 192.0.2.2", "is listed a second time" },
		{ CLUSTER "memcached = 10.0.0.0-10.255.255.255", "the limit of 4096 servers" },
		{ CLUSTER "memcached = 192.0.2.1-3:0", "unless it is 11211" },
		{ CLUSTER "memcached = 192.0.2.0/24", "is not valid" },
		{ CLUSTER "memcached = a\ntls = yes", "conf:7: tls: it applies only to Redis" },
		{ CLUSTER "memcached = a\npassword_file = /p", "it applies only to Redis" },
		{ SHARED "[cluster]\nservers = a", "[cluster] needs \"key_file\"" },
		{ CLUSTER "servers = ,", "lists no server" },
		{ CLUSTER "servers = a,\n  a:0", "conf:7: servers: \"a:0\" is not valid" },
		{ CLUSTER "servers = a:65536", "a port from 1 to 65535" },
		{ CLUSTER "servers = fd00::7", "[fd00::7]:6380" },
		{ CLUSTER "servers = [fd00::7", "is not valid" },
		{ CLUSTER "servers = a, A:6379", "is listed a second time" },
		{ CLUSTER "servers = redis://u:secret@a", "servers: give HOST:PORT, not a URL" },
		{ CLUSTER "servers = a\nuser = u", "set \"password_file\"" },
		{ CLUSTER "servers = a\ntls_key = /k", "set \"tls_cert\"" },
		{ CLUSTER "servers = a\ntimeout = 1ms", "10ms" },
		{ SHARED, "conf:3: cluster_name: it needs [cluster]" },
		{ SHARED "cache = no", "cluster_name: it needs a cache" },
		{ MINIMAL "cluster_name = a{b}", "may have only letters" },
		{ SHARED "[export /b]\nservers = b\ncluster_name = d",
		  "is that of [export /data] too" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(good); i++)
		expect_loaded(good[i].text, strlen(good[i].text), good[i].expected);
	for (size_t i = 0; i < COUNT(bad); i++)
		expect_refused(bad[i].text, strlen(bad[i].text), bad[i].expected);
}

#else

static void
cluster_section_loads_or_reports_why_not(void **state)
{
	static const char text[] = CLUSTER "servers = a";

	(void)state;
	expect_refused(text, strlen(text), "conf:4: [cluster] needs hiredis");
}

#endif

static void
only_regular_files_are_read(void **state)
{
	char fifo[64], *errors;
	const char *const files[] = { fifo, "/dev/zero", "/" };

	(void)state;
	snprintf(fifo, sizeof(fifo), "test_config.%d.fifo", (int)getpid());
	assert_int_equal(mkfifo(fifo, 0600), 0);
	for (size_t i = 0; i < COUNT(files); i++) {
		assert_null(config_load(files[i], &errors));
		assert_non_null(strstr(errors, "not a regular file"));
		free(errors);
	}
	unlink(fifo);
}

static void
salvage_finds_the_socket_despite_errors(void **state)
{
	char file[] = "test_config.XXXXXX", *errors;
	int fd = mkstemp(file);
	struct config *config;

	(void)state;
	dprintf(fd, "[export /a]\nserver = a\nnonsense\n[proxy]\nport = x\ncontrol = /s\n");
	close(fd);
	config = config_salvage(file, &errors);
	unlink(file);
	assert_string_equal(config->control, "/s");
	assert_int_equal(config->port, 0);
	assert_non_null(errors);
	free(errors);
	config_free(config);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_lines_get_the_defaults),
		cmocka_unit_test(every_form_loads_and_prints_back),
		cmocka_unit_test(errors_give_line_cause_and_fix),
		cmocka_unit_test(errors_come_together_in_order_and_once),
		cmocka_unit_test(long_lines_and_names_stay_whole),
		cmocka_unit_test(utf16_needs_a_byte_order_mark_and_binary_is_refused),
		cmocka_unit_test(limits_are_exact),
		cmocka_unit_test(locks_are_on_the_nas_unless_set_to_local),
		cmocka_unit_test(a_rule_inherits_from_the_nearest_export),
		cmocka_unit_test(a_ttl_on_a_whole_writable_export_warns),
		cmocka_unit_test(cache_keys_with_no_effect_warn),
		cmocka_unit_test(invalid_dirs_is_not_also_reported_missing),
		cmocka_unit_test(cluster_section_loads_or_reports_why_not),
		cmocka_unit_test(only_regular_files_are_read),
		cmocka_unit_test(salvage_finds_the_socket_despite_errors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
