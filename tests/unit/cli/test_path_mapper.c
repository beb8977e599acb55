/*
 * Tests the mapping of typed paths, with local directories that a made-up mount table lists as
 * mounts.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/cli/path_mapper.h"

#define OURS " rw,mountport=1,port=294,addr=127.0.0.1\n"

static char tree_dir[] = "/tmp/test_place.XXXXXX";

static int
create_tree(void **state)
{
	char here[PATH_MAX];
	FILE *out;

	if (mkdtemp(tree_dir) == NULL || chdir(tree_dir) != 0 ||
	    getcwd(here, sizeof(here)) == NULL || mkdir("mnt", 0700) != 0 ||
	    symlink("mnt/sets", "short") != 0 || symlink("sets/v1", "mnt/now") != 0 ||
	    symlink("loop", "loop") != 0 || symlink("/data", "mnt/out") != 0 ||
	    (out = fopen("table", "w")) == NULL)
		return -1;
	fprintf(out, "2 1 0:2 / %s/mnt rw - nfs localhost:/data" OURS, here);
	fprintf(out, "3 1 0:2 / %s/bound\\040here rw - nfs localhost:/data/a\\040b" OURS, here);
	fprintf(out, "4 2 0:3 / %s/mnt/local rw - tmpfs tmpfs rw\n", here);
	fprintf(out, "5 1 0:4 / %s/other rw - nfs localhost:/data rw,port=2940,addr=127.0.0.1\n",
		here);
	fputs("1 0 8:1 / / rw - ext4 /dev/root rw\n", out);
	fclose(out);
	*state = path_mapper_new("table", &(struct config){ .port = 294 });
	return 0;
}

static int
remove_tree(void **state)
{
	path_mapper_free(*state);
	return unlink("table") | unlink("loop") | unlink("short") | unlink("mnt/now") |
	       unlink("mnt/out") | rmdir("mnt") | rmdir(tree_dir);
}

static void
paths_map_to_their_mounts(void **state)
{
	static const struct {
		const char *typed, *mount, *below, *unfollowed;
	} examples[] = {
		{ "localhost:/data/x", "/data/x", "", NULL },
		{ "/data/x", "/data/x", "", NULL },
		{ "mnt", "/data", "", NULL },
		{ "./mnt//a/../\xff\n/", "/data", "/\xff\n", NULL },
		{ "short/x", "/data", "/sets/x", NULL },
		{ "short/../y", "/data", "/y", NULL },
		{ "mnt/now/x", "/data", "/sets/v1/x", "/now/x" },
		{ "bound here/x", "/data/a b", "/x", NULL },
	};
	struct mapped_path mapped, unfollowed;

	for (size_t i = 0; i < sizeof(examples) / sizeof(examples[0]); i++) {
		assert_null(path_mapper_map(*state, examples[i].typed, &mapped, &unfollowed));
		assert_string_equal(mapped.mount, examples[i].mount);
		assert_string_equal(mapped.below, examples[i].below);
		if (examples[i].unfollowed != NULL)
			assert_string_equal(unfollowed.below, examples[i].unfollowed);
		else
			assert_string_equal(unfollowed.mount, "");
	}
}

static void
paths_outside_our_mounts_fail(void **state)
{
	static const char *const paths[] = { "",      "mnt/out", "mnt/..", "mnt2", "mnt/local/x",
					     "other", "loop" };
	struct mapped_path mapped, unfollowed;

	for (size_t i = 0; i < sizeof(paths) / sizeof(paths[0]); i++)
		assert_non_null(path_mapper_map(*state, paths[i], &mapped, &unfollowed));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_map_to_their_mounts),
		cmocka_unit_test(paths_outside_our_mounts_fail),
	};

	return cmocka_run_group_tests(tests, create_tree, remove_tree);
}
