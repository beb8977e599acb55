/* Tests the table and the exit code that result from a status reply. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proxy/cli/status_reply.h"
#include "proxy/cli/status_table.h"

#define STATUS(exports) "{'format':1,'locks':'local','exports':[" exports "]}"
#define EXPORT(links) "{'name':'/data','links':[" links "]}"
#define LINK(state) "{'state':'" state "'}"

/* Parses JSON in which single quotes stand for double quotes. */
static json_t *
parse(const char *text)
{
	char *copy = strdup(text);
	json_t *value;

	for (char *quote = copy; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	value = json_loads(copy, 0, NULL);
	free(copy);
	assert_non_null(value);
	return value;
}

static void
expect_table(const char *reply, const char *expected)
{
	json_t *status = parse(reply);
	char *table;
	size_t size;
	FILE *out = open_memstream(&table, &size);

	status_table_print(status, out);
	fclose(out);
	assert_string_equal(table, expected);
	free(table);
	json_decref(status);
}

/* clang-format off */
static void
the_worst_export_decides_the_exit_code(void **state)
{
	static const struct {
		const char *reply;
		int code;
	} examples[] = {
		{ STATUS(EXPORT(LINK("up") "," LINK("drained"))), 0 },
		{ STATUS(EXPORT(LINK("up") "," LINK("suspect"))), 1 },
		{ STATUS(EXPORT(LINK("up") "," LINK("rejected"))), 1 },
		{ STATUS(EXPORT(LINK("down")) "," EXPORT(LINK("up"))), 2 },
		{ STATUS(EXPORT(LINK("drained"))), 2 },
		{ STATUS(EXPORT("")), 2 },
		{ STATUS("7"), 3 },
		{ "{'format':2,'exports':[]}", 3 },
		{ "{}", 3 },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(examples) / sizeof(examples[0]); i++) {
		json_t *status = parse(examples[i].reply);

		assert_int_equal(status_reply_code(status), examples[i].code);
		json_decref(status);
	}
}

static void
a_dead_link_shows_its_reason_and_no_speed(void **state)
{
	(void)state;
	expect_table(STATUS(EXPORT(
		"{'server':'192.0.2.11','local':'192.0.2.1','state':'up','reason':'','rtt_ms':0.2,"
		"'read_bytes_per_s':1.1e9,'written_bytes_per_s':12000000,'calls_per_s':9100,"
		"'in_flight':3,'since_s':400000},"
		"{'server':'192.0.2.12','local':'192.0.2.1','state':'down','rtt_ms':0.2,"
		"'reason':'no reply for 2 s','read_bytes_per_s':5,'calls_per_s':0,"
		"'in_flight':0,'since_s':40}")),
		"/data  degraded: 1 of 2 links up   locks: this host only\n"
		"SERVER      LOCAL      STATE     RTT      READ     WRITE  CALLS/S  QUEUE  SINCE\n"
		"192.0.2.11  192.0.2.1  up     0.2 ms  1.1 GB/s   12 MB/s     9100      3  4d\n"
		"192.0.2.12  192.0.2.1  down        -         -         -        0      0  40s"
		"  no reply for 2 s\n");
}

static void
columns_fit_ipv6_and_text_is_escaped(void **state)
{
	(void)state;
	expect_table(
		"{'warnings':['a\\nb','/c\\\\xff'],"
		"'exports':[{'name':'/é%s\\u001b','read_only':true,'links':["
		"{'server':'2001:db8:1:2::11','host':'nas','local':'','state':'up','rtt_ms':null,"
		"'read_bytes_per_s':999600,'reason':'\\r','since_s':60}]}]}",
		"/é%s\\x1b  ok: 1 of 1 link up   read-only\n"
		"SERVER            LOCAL  STATE     RTT      READ     WRITE  CALLS/S  QUEUE  SINCE\n"
		"2001:db8:1:2::11  -      up          -  1.0 MB/s         -        -      -  1m "
		"  (nas)  \\x0d\n"
		"\nwarning: a\\x0ab\nwarning: /c\\xff\n");
}

static void
the_cache_and_its_staleness_follow_the_links(void **state)
{
	(void)state;
	expect_table(
		"{'cache':{'metadata':{'hits':999,'misses':1,'files':1300000,'bytes':314572800,"
		"'limit':1610612736}},'exports':[{'name':'/d','links':[],'staleness':["
		"{'path':'/d','ttl_s':0,'dir_ttl_s':0},"
		"{'path':'/d/a','ttl_s':'forever','dir_ttl_s':1.5}]}]}",
		"/d  down: 0 of 0 links up\n"
		"SERVER  LOCAL  STATE     RTT      READ     WRITE  CALLS/S  QUEUE  SINCE\n"
		"ttl  /d  as fresh as a direct mount\n"
		"ttl  /d/a  other hosts' edits show only after a refresh, "
		"new and removed files within 1500ms\n"
		"cache  metadata 99% hits, 1.3M files, 300M of 1.5G\n");
}

#define METADATA "'metadata':{'hits':0,'misses':0,'files':0,'bytes':0,'limit':1048576}"
#define METADATA_LINE "cache  metadata 0 files, 0 of 1.0M"

static void
blocks_show_only_configured_tiers(void **state)
{
	(void)state;
	expect_table(
		"{'cache':{" METADATA ",'blocks':{'hits':0,'misses':0,'memory_bytes':0,"
		"'memory_limit':2147483648,'disk_bytes':0,'disk_limit':0,'disks':[]}}}",
		METADATA_LINE "   blocks 0 of 2.0G in memory\n");
	expect_table(
		"{'cache':{" METADATA ",'blocks':{'hits':94,'misses':6,'memory_bytes':1048576,"
		"'memory_limit':2147483648,'disk_bytes':65498251264,'disk_limit':107374182400,"
		"'disks':[{'path':'/a','state':'up','reason':''}]}}}",
		METADATA_LINE "   blocks 94% hits, 61G of 100G on disk, 1.0M of 2.0G in memory\n");
}

static void
a_disk_that_is_not_up_gets_a_line(void **state)
{
	(void)state;
	expect_table(
		"{'cache':{" METADATA ",'blocks':{'memory_limit':1048576,'disk_limit':0,'disks':["
		"{'path':'/a','state':'loading','reason':''},{'path':'/b','state':'up'},"
		"{'path':'/c%s\\n','state':'failed','reason':'no\\u001b disk'}]}}}",
		METADATA_LINE "   blocks 0 on disk, 0 of 1.0M in memory\n"
		"disk  /a  loading\n"
		"disk  /c%s\\x0a  failed: no\\x1b disk\n");
}
/* clang-format on */

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_worst_export_decides_the_exit_code),
		cmocka_unit_test(a_dead_link_shows_its_reason_and_no_speed),
		cmocka_unit_test(columns_fit_ipv6_and_text_is_escaped),
		cmocka_unit_test(the_cache_and_its_staleness_follow_the_links),
		cmocka_unit_test(blocks_show_only_configured_tiers),
		cmocka_unit_test(a_disk_that_is_not_up_gets_a_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
