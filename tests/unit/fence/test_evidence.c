/* Tests the rules that decide whether a mutation ran although its reply was lost. */
#include "tests/unit/nfs/check.h"

#include "proxy/fence/evidence.h"

static struct name_lookup
found(char handle, uint64_t fileid, uint32_t atime_nanoseconds)
{
	return (struct name_lookup){ .has_attributes = true,
				     .fileid = fileid,
				     .atime = { 1, atime_nanoseconds },
				     .handle = { 1, { handle } } };
}

static void
lookups_show_whether_a_mutation_ran(void **state)
{
	const struct name_lookup ours = found('o', 1, 7), theirs = found('t', 2, 8);
	const struct name_lookup ours_with_new_handle = found('n', 1, 7);
	const struct name_lookup none = { .status = NFS3ERR_NOENT };
	const struct name_lookup denied = { .status = NFS3ERR_ACCES };
	const struct {
		const char *why;
		unsigned proc;
		struct name_lookup before, now[2];
		enum evidence evidence;
	} rows[] = {
		{ "our mark", NFS3_MKDIR, none, { ours }, EVIDENCE_DONE },
		{ "another's directory", NFS3_MKDIR, none, { theirs }, EVIDENCE_UNCLEAR },
		{ "linked", NFS3_LINK, none, { ours }, EVIDENCE_DONE },
		{ "linked before", NFS3_LINK, ours, { ours }, EVIDENCE_UNCLEAR },
		{ "another's link", NFS3_LINK, none, { theirs }, EVIDENCE_UNCLEAR },
		{ "removed", NFS3_REMOVE, ours, { none }, EVIDENCE_DONE },
		{ "made anew", NFS3_REMOVE, ours, { theirs }, EVIDENCE_DONE },
		{ "still there", NFS3_RMDIR, ours, { ours }, EVIDENCE_NOT_DONE },
		{ "never there", NFS3_REMOVE, none, { theirs }, EVIDENCE_NO_SOURCE },
		{ "cannot look", NFS3_REMOVE, ours, { denied }, EVIDENCE_UNCLEAR },
		{ "moved", NFS3_RENAME, ours, { none, ours }, EVIDENCE_DONE },
		{ "new handle", NFS3_RENAME, ours, { none, ours_with_new_handle }, EVIDENCE_DONE },
		{ "not moved", NFS3_RENAME, ours, { ours, theirs }, EVIDENCE_NOT_DONE },
		{ "claimed by another", NFS3_RENAME, ours, { none, none }, EVIDENCE_NO_SOURCE },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[rows[i].proc],
				     .args.link.file = handle_view(&ours.handle) };
		struct mutation_pre_state pre_state = { .before = rows[i].before,
							.atime_mark = ours.atime };

		if (evidence_from_names(&call, &pre_state, rows[i].now) != rows[i].evidence)
			fail_msg("%s", rows[i].why);
	}
}

static void
the_atime_mark_never_replaces_the_callers_atime(void **state)
{
	struct call call = { .proc = &procs[NFS3_MKDIR] };

	(void)state;
	assert_ptr_equal(evidence_markable_attributes(&call), &call.args.mkdir.attributes);
	call.args.mkdir.attributes.atime.set_it = SET_TO_CLIENT_TIME;
	assert_null(evidence_markable_attributes(&call));
}

static void
all_requested_attributes_must_match(void **state)
{
	const sattr3 wanted = { .mode = { TRUE, { 0640 } }, .size = { TRUE, { 5 } } };

	(void)state;
	assert_true(evidence_attributes_match(&wanted, &(fattr3){ .mode = 0100640, .size = 5 }));
	assert_false(evidence_attributes_match(&wanted, &(fattr3){ .mode = 0640, .size = 6 }));
	assert_false(evidence_attributes_match(&wanted, &(fattr3){ .mode = 0600, .size = 5 }));
	assert_false(evidence_attributes_match(&(sattr3){ 0 }, &(fattr3){ 0 }));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lookups_show_whether_a_mutation_ran),
		cmocka_unit_test(the_atime_mark_never_replaces_the_callers_atime),
		cmocka_unit_test(all_requested_attributes_must_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
