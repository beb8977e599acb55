/* Tests which invalidation events each outcome of a mutation yields. A handle is one letter. */

#include <stdio.h>

#include "proxy/invalidation/inval_effects.h"
#include "tests/unit/nfs/check.h"

#define NO_REPLY (-1)

struct effects_case {
	unsigned proc;
	int status;
	const char *name_handles; /* one letter for each handle */
	const char *expected;
	bool in_doubt, name_raced, truncates, only_guarded;
};

static nfs_fh3
make_handle(const char *text)
{
	return (nfs_fh3){ { *text != '\0', (char *)text } };
}

/* The call's first handle is "a", and its second handle is "b". */
static void
check_case(const struct effects_case *row)
{
	static const char *const kinds[] = { "",      "check", "changed", "data",
					     "moved", "files", "tree" };
	struct call call = { .proc = &procs[row->proc], .args.handle = make_handle("a") };
	struct handle name_handles[2] = { { 0 } };
	struct reply reply = { 0 };
	struct inval_effects effects;
	char actual[128] = "";

	if (call_second_handle(&call) != NULL)
		*call_second_handle(&call) = make_handle("b");
	if (row->proc == NFS3_CREATE) {
		call.args.create.how.mode = row->truncates ? UNCHECKED : GUARDED;
		call.args.create.how.createhow3_u.obj_attributes.size.set_it = TRUE;
	}
	for (size_t i = 0; row->name_handles[i] != '\0'; i++)
		name_handles[i] = (struct handle){ 1, { row->name_handles[i] } };
	if (row->status != NO_REPLY)
		reply_set_status(&reply, (nfsstat3)row->status);
	effects = inval_effects_of(&(struct inval_mutation_result){
		&call, row->status != NO_REPLY ? &reply : NULL, name_handles, row->in_doubt,
		row->name_raced, row->only_guarded, 1 });
	for (size_t i = 0; i < effects.count; i++)
		snprintf(actual + strlen(actual), sizeof(actual) - strlen(actual), "%s%s %c",
			 i > 0 ? ", " : "", kinds[effects.events[i].kind],
			 effects.events[i].object.data[0]);
	assert_string_equal(actual, row->expected);
}

static void
a_mutation_invalidates_all_that_it_touched(void **state)
{
	const struct effects_case rows[] = {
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
		check_case(&rows[i]);
}

static void
a_refused_mutation_invalidates_only_if_it_may_have_partly_run(void **state)
{
	const struct effects_case rows[] = {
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
		check_case(&rows[i]);
}

static void
an_unknown_object_is_covered_by_its_directory(void **state)
{
	const struct effects_case rows[] = {
		{ NFS3_REMOVE, NO_REPLY, "", .expected = "changed a" },
		{ NFS3_REMOVE, NO_REPLY, "x", .expected = "changed a, data x" },
		{ NFS3_REMOVE, NFS3_OK, "", .expected = "changed a, tree a" },
		{ NFS3_REMOVE, NFS3_OK, "x", "changed a, data x, tree a", .name_raced = true },
		{ NFS3_CREATE, NO_REPLY, "", "changed a, files a", .truncates = true },
		{ NFS3_CREATE, NO_REPLY, "", "changed a", .truncates = true, .only_guarded = true },
		{ NFS3_RENAME, NFS3_OK, "x", "changed a, changed b, moved x, files b",
		  .in_doubt = true },
		{ NFS3_RENAME, NFS3_OK, "xy",
		  "changed a, changed b, moved x, data y, tree a, files b", .name_raced = true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		check_case(&rows[i]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mutation_invalidates_all_that_it_touched),
		cmocka_unit_test(a_refused_mutation_invalidates_only_if_it_may_have_partly_run),
		cmocka_unit_test(an_unknown_object_is_covered_by_its_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
