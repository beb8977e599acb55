/* From a path as typed to the daemon's, with local folders that a table lists as mounts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/cli/place.h"

#define OURS "nfs rw,mountport=1,port=294,addr=127.0.0.1 0 0\n"

static char home[] = "/tmp/test_place.XXXXXX";

static int
enter_tree(void **state)
{
	char here[PATH_MAX];
	FILE *out;

	if (mkdtemp(home) == NULL || chdir(home) != 0 || getcwd(here, sizeof(here)) == NULL ||
	    mkdir("mnt", 0700) != 0 || symlink("mnt/sets", "short") != 0 ||
	    symlink("sets/v1", "mnt/now") != 0 || symlink("loop", "loop") != 0 ||
	    (out = fopen("table", "w")) == NULL)
		return -1;
	fprintf(out, "localhost:/data %s/mnt " OURS, here);
	fprintf(out, "localhost:/data/a\\040b %s/bound\\040here " OURS, here);
	fprintf(out, "tmpfs %s/mnt/local tmpfs rw 0 0\n", here);
	fprintf(out, "localhost:/data %s/other nfs rw,port=2940,addr=127.0.0.1 0 0\n", here);
	fputs("/dev/root / ext4 rw 0 0\n", out);
	fclose(out);
	*state = mount_table_read("table", &(struct config){ .port = 294 });
	return 0;
}

static int
remove_tree(void **state)
{
	mount_table_free(*state);
	return unlink("table") | unlink("loop") | unlink("short") | unlink("mnt/now") |
	       rmdir("mnt") | rmdir(home);
}

static void
paths_lead_to_their_mounts(void **state)
{
	static const struct {
		const char *typed, *mount, *below, *unfollowed;
	} examples[] = {
		{ "localhost:/data/x", "/data/x", "", NULL },
		{ "mnt", "/data", "", NULL },
		{ "./mnt//a/../\xff\n/", "/data", "/\xff\n", NULL },
		{ "short/x", "/data", "/sets/x", NULL },
		{ "short/../y", "/data", "/y", NULL },
		{ "mnt/now/x", "/data", "/sets/v1/x", "/now/x" },
		{ "bound here/x", "/data/a b", "/x", NULL },
	};
	struct place place, unfollowed;

	for (size_t i = 0; i < sizeof(examples) / sizeof(examples[0]); i++) {
		assert_null(place_find(*state, examples[i].typed, &place, &unfollowed));
		assert_string_equal(place.mount, examples[i].mount);
		assert_string_equal(place.below, examples[i].below);
		if (examples[i].unfollowed != NULL)
			assert_string_equal(unfollowed.below, examples[i].unfollowed);
		else
			assert_string_equal(unfollowed.mount, "");
	}
}

static void
other_paths_have_no_place(void **state)
{
	static const char *const paths[] = { "",      "/",   "mnt/..", "mnt2", "mnt/local/x",
					     "other", "loop" };
	struct place place, unfollowed;

	for (size_t i = 0; i < sizeof(paths) / sizeof(paths[0]); i++)
		assert_non_null(place_find(*state, paths[i], &place, &unfollowed));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_lead_to_their_mounts),
		cmocka_unit_test(other_paths_have_no_place),
	};

	return cmocka_run_group_tests(tests, enter_tree, remove_tree);
}
