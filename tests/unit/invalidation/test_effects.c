/* What each outcome of a mutation is told as. A handle is one letter. */

#include <stdio.h>

#include "proxy/invalidation/effects.h"
#include "tests/unit/nfs/check.h"

#define NO_REPLY (-1)

struct row {
	unsigned proc;
	int status;
	const char *named; /* a letter for each */
	const char *expected;
	bool in_doubt, contested, truncates;
};

static nfs_fh3
letter(const char *text)
{
	return (nfs_fh3){ { *text != '\0', (char *)text } };
}

/* The first handle is "a", and the second "b". */
static void
check(const struct row *row)
{
	static const char *const kinds[] = { "",      "check", "changed", "data",
					     "moved", "files", "tree" };
	struct call call = { .proc = &procs[row->proc], .args.handle = letter("a") };
	struct handle named[2] = { { 0 } };
	struct reply reply = { 0 };
	struct effects effects;
	char told[128] = "";

	if (call_second_handle(&call) != NULL)
		*call_second_handle(&call) = letter("b");
	if (row->proc == NFS3_CREATE) {
		call.args.create.how.mode = row->truncates ? UNCHECKED : GUARDED;
		call.args.create.how.createhow3_u.obj_attributes.size.set_it = TRUE;
	}
	for (size_t i = 0; row->named[i] != '\0'; i++)
		named[i] = (struct handle){ 1, { row->named[i] } };
	if (row->status != NO_REPLY)
		reply_set_status(&reply, (nfsstat3)row->status);
	effects =
		effects_of(&(struct mutation_facts){ &call, row->status != NO_REPLY ? &reply : NULL,
						     named, row->in_doubt, row->contested });
	for (size_t i = 0; i < effects.count; i++)
		snprintf(told + strlen(told), sizeof(told) - strlen(told), "%s%s %c",
			 i > 0 ? ", " : "", kinds[effects.news[i].kind],
			 effects.news[i].object.data[0]);
	assert_string_equal(told, row->expected);
}

static void
a_change_names_all_that_it_touched(void **state)
{
	const struct row rows[] = {
		{ NFS3_WRITE, NFS3_OK, "", .expected = "data a" },
		{ NFS3_COMMIT, NFS3_OK, "", .expected = "data a" },
		{ PROC_SETACL, NFS3_OK, "", .expected = "data a" },
		{ NFS3_CREATE, NFS3_OK, "", .expected = "changed a" },
		{ NFS3_LINK, NFS3_OK, "", .expected = "changed a, changed b" },
		{ NFS3_REMOVE, NFS3_OK, "x", .expected = "changed a, data x" },
		{ NFS3_RENAME, NFS3_OK, "x", .expected = "changed a, changed b, moved x" },
		{ NFS3_RENAME, NFS3_OK, "xy", .expected = "changed a, changed b, moved x, data y" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check(&rows[i]);
}

static void
a_refusal_is_news_only_if_a_part_may_have_been_done(void **state)
{
	const struct row rows[] = {
		{ NFS3_MKDIR, NFS3ERR_EXIST, "", .expected = "" },
		{ NFS3_WRITE, NFS3ERR_ACCES, "", .expected = "" },
		{ NFS3_RMDIR, NFS3ERR_NOTEMPTY, "x", .expected = "" },
		{ NFS3_SETATTR, NFS3ERR_ROFS, "", .expected = "" },
		{ NFS3_SETATTR, NFS3ERR_PERM, "", .expected = "check a" },
		{ NFS3_CREATE, NFS3ERR_PERM, "", "files a", .truncates = true },
		{ NFS3_WRITE, NFS3ERR_NOSPC, "", .expected = "data a" },
		{ NFS3_MKDIR, NFS3ERR_EXIST, "", "changed a", .in_doubt = true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check(&rows[i]);
}

static void
what_is_not_known_is_covered_by_its_directory(void **state)
{
	const struct row rows[] = {
		{ NFS3_REMOVE, NO_REPLY, "", .expected = "changed a" },
		{ NFS3_REMOVE, NO_REPLY, "x", .expected = "changed a, data x" },
		{ NFS3_REMOVE, NFS3_OK, "", .expected = "changed a, tree a" },
		{ NFS3_REMOVE, NFS3_OK, "x", "changed a, data x, tree a", .contested = true },
		{ NFS3_CREATE, NO_REPLY, "", "changed a, files a", .truncates = true },
		{ NFS3_RENAME, NFS3_OK, "x", "changed a, changed b, moved x, files b",
		  .in_doubt = true },
		{ NFS3_RENAME, NFS3_OK, "xy",
		  "changed a, changed b, moved x, data y, tree a, files b", .contested = true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check(&rows[i]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_change_names_all_that_it_touched),
		cmocka_unit_test(a_refusal_is_news_only_if_a_part_may_have_been_done),
		cmocka_unit_test(what_is_not_known_is_covered_by_its_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
