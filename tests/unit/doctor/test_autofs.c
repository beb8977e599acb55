/* Tests the reading and judging of autofs's maps, with files in a temporary directory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/doctor/checks.h"

#define BINDS "problem "
#define GOOD "-nobind,port=294 "
#define LOCAL "localhost:/data/ck"

struct example {
	const char *master, *map;
	const char *levels; /* of all findings, each followed by a space */
	const char *text;   /* in the first finding, or NULL */
	const char *other_map, *settings;
};

static const struct example examples[] = {
	{ "/n auto.a", "ck " LOCAL, BINDS, "the entry ck on line 1 lacks nobind", NULL, NULL },
	{ "/n auto.a", "ck -port=294 " LOCAL, BINDS, NULL, NULL, NULL },
	{ "/n auto.a", "ck -nobind,mountport=294 " LOCAL, "warning ", "lacks port=", NULL, NULL },
	{ "/n auto.a", "ck -nobind,port=2049 " LOCAL, "warning ", "does not listen", NULL, NULL },
	{ "/n file:auto.a", "ck -rw " GOOD LOCAL, "ok ", NULL, NULL, NULL },
	{ "/n auto.a", "#\n\n* -rw \\\n 127.0.0.1:/data/&", BINDS, "* on line 3", NULL, NULL },
	{ "/n auto.a", "a localhost:/&\nb nas(1),[::1](2):/data", BINDS, "2 entries", NULL, NULL },
	{ "/n auto.a -DS=localhost", "a ${S}:/data\nb $T:/data", BINDS, "entry a", NULL, NULL },

	/* These are not for the daemon. */
	{ "/n auto.a", "#ck " LOCAL "\nck nas:/data\nh localhost:/home/&", "", NULL, NULL, NULL },
	{ "/n auto.a", "a :/data\nb -fstype=cifs " LOCAL, "", NULL, NULL, NULL },
	{ "#/n auto.a\n/net -hosts\n+auto.master", "ck " LOCAL, "", NULL, NULL, NULL },
	{ "/n -null\n/n/ auto.a", "ck " LOCAL, "", NULL, NULL, NULL },

	/* Options of the master map. For direct maps, only the first line's nobind counts. */
	{ "/n auto.a --timeout 60 nobind -port=294", "ck -ro " LOCAL, "ok ", NULL, NULL, NULL },
	{ "/- auto.b\n/- auto.a " GOOD, "/ck " LOCAL, BINDS, NULL, "", NULL },
	{ "/- auto.b nobind\n/- auto.a port=294", "/ck " LOCAL, "ok ", NULL, "", NULL },
	{ "/- auto.b\n/- auto.a", "/ck " GOOD LOCAL, "ok ", NULL, "", NULL },
	{ "/n auto.a " GOOD, "ck -ro " LOCAL, "warning ", "port=", NULL, "append_options = no" },

	/* Several mounts in one entry, and maps that lead to other maps. */
	{ "/n auto.a", "k /a " GOOD LOCAL " /b localhost:/data/b", BINDS, "/data/b", NULL, NULL },
	{ "/n auto.a", "k " GOOD "/a -ro " LOCAL " /b " LOCAL, "ok ", NULL, NULL, NULL },
	{ "/n auto.a", "+auto.b", BINDS, NULL, "ck " LOCAL, NULL },
	{ "/n auto.a", "k -fstype=autofs file:auto.b", BINDS, NULL, "ck " LOCAL, NULL },
	{ "/n auto.a", "k -fstype=autofs " GOOD "auto.b", "ok ", NULL, "ck " LOCAL, NULL },
	{ "/n auto.b -- auto.a", "ck " LOCAL, BINDS, NULL, "", NULL },
	{ "+dir:.", "ck " LOCAL, BINDS, NULL, NULL, NULL },
	{ "", "ck " LOCAL, BINDS, NULL, "/n auto.a", "[ autofs ]\nmaster_map_name = \"auto.b\"" },

	{ "/n ldap:ou=x\n/o auto.nis\n/p sss:x nobind", "", "skipped skipped ", NULL, NULL, NULL },
	{ "/n auto.a", "+auto.a", "skipped ", NULL, NULL, NULL },
};

static void
put_file(const char *name, const char *text)
{
	FILE *file;

	unlink(name);
	if (text == NULL)
		return;
	assert_non_null(file = fopen(name, "we"));
	fputs(text, file);
	fclose(file);
}

static void
put_example(const struct example *example)
{
	put_file("auto.master", example->master);
	put_file("auto.a", example->map);
	put_file("auto.b", example->other_map);
	put_file("autofs.conf", example->settings);
	put_file("site.autofs", example->master != NULL ? "/site auto.a" : NULL);
}

static void
check_example(const struct example *example, enum config_rpcbind rpcbind)
{
	struct config config = { .port = 294,
				 .rpcbind = rpcbind,
				 .exports = &(struct config_export){ .name = "/data" },
				 .export_count = 1 };
	struct findings findings = { 0 };
	struct autofs_maps maps;
	const json_t *finding;
	char levels[64] = "";
	size_t i;

	autofs_maps_read(&maps, ".");
	check_autofs_evaluate(&maps, &config, &findings);
	json_array_foreach(findings.list, i, finding) {
		const char *text = json_string_value(json_object_get(finding, "text"));

		snprintf(levels + strlen(levels), sizeof(levels) - strlen(levels), "%s ",
			 json_string_value(json_object_get(finding, "level")));
		if (i == 0 && example->text != NULL && strstr(text, example->text) == NULL)
			fail_msg("\"%s\" lacks \"%s\"", text, example->text);
	}
	if (strcmp(levels, example->levels) != 0)
		fail_msg("\"%s\" with \"%s\" gives \"%s\"", example->master, example->map, levels);
	findings_clear(&findings);
	autofs_maps_clear(&maps);
}

static void
entries_are_judged_as_autofs_reads_them(void **state)
{
	(void)state;
	for (size_t i = 0; i < sizeof(examples) / sizeof(examples[0]); i++) {
		put_example(&examples[i]);
		check_example(&examples[i], RPCBIND_AUTO);
	}
}

static void
without_rpcbind_an_entry_needs_the_port(void **state)
{
	struct example example = { "/n auto.a nobind", "ck " LOCAL, .levels = "problem " };

	(void)state;
	put_example(&example);
	check_example(&example, RPCBIND_NO);
}

static void
a_program_is_not_read_as_a_map(void **state)
{
	struct example example = { "/n auto.a", "echo " LOCAL, .levels = "skipped " };

	(void)state;
	put_example(&example);
	assert_int_equal(chmod("auto.a", 0700), 0);
	check_example(&example, RPCBIND_AUTO);
}

static void
each_distributions_file_of_settings_is_read(void **state)
{
	static const char *const dirs[] = { "default", "sysconfig" };
	struct example example = { "", "ck " LOCAL, BINDS, .other_map = "/n auto.a" };
	char path[PATH_MAX];

	(void)state;
	put_example(&example);
	for (size_t i = 0; i < sizeof(dirs) / sizeof(dirs[0]); i++) {
		snprintf(path, sizeof(path), "%s/autofs", dirs[i]);
		assert_int_equal(mkdir(dirs[i], 0700), 0);
		put_file(path, "MASTER_MAP_NAME=\"auto.b\"\n");
		check_example(&example, RPCBIND_AUTO);
		put_file(path, NULL);
		assert_int_equal(rmdir(dirs[i]), 0);
	}
}

static char temporary_dir[] = "/tmp/test_autofs.XXXXXX";

static int
enter_dir(void **state)
{
	(void)state;
	return mkdtemp(temporary_dir) != NULL ? chdir(temporary_dir) : -1;
}

static int
remove_dir(void **state)
{
	(void)state;
	put_example(&(struct example){ 0 });
	return rmdir(temporary_dir);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_are_judged_as_autofs_reads_them),
		cmocka_unit_test(without_rpcbind_an_entry_needs_the_port),
		cmocka_unit_test(a_program_is_not_read_as_a_map),
		cmocka_unit_test(each_distributions_file_of_settings_is_read),
	};

	return cmocka_run_group_tests(tests, enter_dir, remove_dir);
}
