#include "tests/unit/nfs/check.h"

#include "proxy/router/fences.h"

#define NOW 10
#define UNTIL 20

static struct call
on_file(unsigned proc, char *file, uint64_t offset, uint32_t count)
{
	return (struct call){ .proc = &procs[proc],
			      .args.write = {
				      .file = { { 1, file } }, .offset = offset, .count = count } };
}

static struct call
on_names(unsigned proc, char *dir, char *name, char *target)
{
	struct call call = { .proc = &procs[proc] };

	*call_name(&call, 0) = (diropargs3){ { { 1, dir } }, name };
	if (target != NULL)
		*call_name(&call, 1) = (diropargs3){ { { 1, dir } }, target };
	return call;
}

static struct call
truncating_create(void)
{
	struct call call = on_names(NFS3_CREATE, "d", "new", NULL);

	call.args.create.how.createhow3_u.obj_attributes.size.set_it = TRUE;
	return call;
}

static void
only_what_a_late_copy_could_undo_is_held(void **state)
{
	const struct call write = on_file(NFS3_WRITE, "f", 100, 100);
	const struct call setattr = on_file(NFS3_SETATTR, "f", 0, 0);
	const struct call move = on_names(NFS3_RENAME, "d", "old", "new");
	const struct {
		const char *why;
		struct call abandoned, later;
		bool held;
	} rows[] = {
		{ "just before", write, on_file(NFS3_WRITE, "f", 0, 100), false },
		{ "first byte", write, on_file(NFS3_WRITE, "f", 0, 101), true },
		{ "last byte", write, on_file(NFS3_WRITE, "f", 199, 1), true },
		{ "just after", write, on_file(NFS3_WRITE, "f", 200, 1), false },
		{ "another file", write, on_file(NFS3_WRITE, "g", 100, 100), false },
		{ "a read", write, on_file(NFS3_READ, "f", 100, 100), false },
		{ "a truncation", write, setattr, true },
		{ "a truncation by name", write, truncating_create(), true },
		{ "the last offset", setattr, on_file(NFS3_WRITE, "f", UINT64_MAX, 9), true },
		{ "the source", move, on_names(NFS3_MKDIR, "d", "old", NULL), true },
		{ "the target", move, on_names(NFS3_REMOVE, "d", "new", NULL), true },
		{ "another case", move, on_names(NFS3_LINK, "d", "NEW", NULL), true },
		{ "another name", move, on_names(NFS3_REMOVE, "d", "other", NULL), false },
		{ "another directory", move, on_names(NFS3_REMOVE, "e", "new", NULL), false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct fences *fences = fences_new();

		fences_raise(fences, &rows[i].abandoned, UNTIL, NOW);
		if ((fences_in_way(fences, &rows[i].later, NOW) == UNTIL) != rows[i].held ||
		    fences_in_way(fences, &rows[i].later, UNTIL) > UNTIL)
			fail_msg("%s", rows[i].why);
		fences_free(fences);
	}
}

static void
no_fence_is_dropped_for_lack_of_room(void **state)
{
	struct fences *fences = fences_new();
	struct call call;

	(void)state;
	for (uint64_t offset = 0; offset < 2000; offset++) {
		call = on_file(NFS3_WRITE, "f", offset, 1);
		fences_raise(fences, &call, UNTIL, NOW);
	}
	assert_int_equal(fences_in_way(fences, &call, NOW), UNTIL);
	assert_false(fences_standing(fences, UNTIL));
	fences_free(fences);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_a_late_copy_could_undo_is_held),
		cmocka_unit_test(no_fence_is_dropped_for_lack_of_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
