/* Tests that each shape in procs[] covers exactly the bytes that libnfs's codec writes. */
#include "tests/unit/nfs/check.h"

#include "nfs/proc.h"
#include "nfs/shape.h"

#define FH                                                                                         \
	{                                                                                          \
		{                                                                                  \
			5, "12345"                                                                 \
		}                                                                                  \
	}
#define WHERE                                                                                      \
	{                                                                                          \
		FH, "name1"                                                                        \
	}
#define SATTR                                                                                      \
	{                                                                                          \
		.mode.set_it = 1, .uid.set_it = 1, .gid.set_it = 1, .size.set_it = 1,              \
		.atime.set_it = SET_TO_SERVER_TIME, .mtime.set_it = SET_TO_CLIENT_TIME             \
	}
#define ATTR                                                                                       \
	{                                                                                          \
		.attributes_follow = 1                                                             \
	}
#define WCC                                                                                        \
	{                                                                                          \
		ATTR, ATTR                                                                         \
	}

static _Alignas(uint64_t) char wire[1024];

/* LISTS is an access ACL of one entry, and the count of a default ACL without its entries. */
#define LISTS                                                                                      \
	{                                                                                          \
		"\0\0\0\1\0\0\0\1twelve bytes\0\0\0\4\0\0\0\0", 28                                 \
	}

static void
assert_exact(const char *shape, size_t size)
{
	size_t covered = size + 8;

	assert_true(shape_check(shape, wire, &covered));
	assert_int_equal(covered, size);
	while (size-- > 0) {
		struct buffer *cut = buffer_copy(wire, size);

		covered = size;
		assert_int_equal(shape_check(shape, cut->data, &covered),
				 size == 4 && strcmp(shape, "4A") == 0);
		buffer_release(cut);
	}
}

static void
check_args(unsigned id, union proc_args args)
{
	ZDR zdr;

	zdrmem_create(&zdr, wire, sizeof(wire), ZDR_ENCODE);
	assert_true(procs[id].args_codec(&zdr, &args));
	assert_exact(procs[id].args_shape, zdr_getpos(&zdr));
}

static void
check_results(unsigned id, union proc_results results)
{
	size_t size;
	ZDR zdr;

	memset(wire, 0, sizeof(wire));
	zdrmem_create(&zdr, wire, sizeof(wire), ZDR_ENCODE);
	assert_true(procs[id].results_codec(&zdr, &results));
	size = zdr_getpos(&zdr);
	if (id == PROC_GETACL && results.status == NFS3_OK) {
		memcpy(wire + size, results.acl.lists.data, results.acl.lists.size);
		size += results.acl.lists.size;
	}
	if (results.status != NFS3_OK)
		assert_exact(procs[id].failed_shape, size);
	else
		assert_exact(procs[id].ok_shape,
			     size + (proc_is_readdir(&procs[id]) ? LISTING_END_SIZE : 0));
}

/* clang-format off */
#define COOKIE { { 3, "abc" } }
#define LOCK { "host", { { 5, "12345" } }, "7@host", 7, 8, 9 }
/* clang-format on */

static void
arguments_have_their_shape(void **state)
{
	static const union proc_args args[PROC_COUNT] = {
		[NFS3_GETATTR].handle = FH,
		[NFS3_SETATTR].setattr = { FH, SATTR, { .check = 1 } },
		[NFS3_LOOKUP].name = WHERE,
		[NFS3_ACCESS].handle = FH,
		[NFS3_READLINK].handle = FH,
		[NFS3_READ].handle = FH,
		[NFS3_WRITE].write = { FH, 0, 3, FILE_SYNC, { 3, "abc" } },
		[NFS3_CREATE].name = WHERE,
		[NFS3_MKDIR].mkdir = { WHERE, SATTR },
		[NFS3_SYMLINK].symlink = { WHERE, { SATTR, "target" } },
		[NFS3_MKNOD].name = WHERE,
		[NFS3_REMOVE].name = WHERE,
		[NFS3_RMDIR].name = WHERE,
		[NFS3_RENAME].rename = { WHERE, WHERE },
		[NFS3_LINK].link = { FH, WHERE },
		[NFS3_READDIR].handle = FH,
		[NFS3_READDIRPLUS].handle = FH,
		[NFS3_FSSTAT].handle = FH,
		[NFS3_FSINFO].handle = FH,
		[NFS3_PATHCONF].handle = FH,
		[NFS3_COMMIT].handle = FH,
		[PROC_GETACL].handle = FH,
		[PROC_SETACL].setacl = { FH, 1, LISTS },
		[PROC_MNT].mnt = "/data",
		[PROC_NLM_TEST].nlm_test = { COOKIE, 1, LOCK },
		[PROC_NLM_LOCK].nlm_lock = { COOKIE, 1, 1, LOCK, 1, 3 },
		[PROC_NLM_CANCEL].nlm_cancel = { COOKIE, 1, 1, LOCK },
		[PROC_NLM_UNLOCK].nlm_unlock = { COOKIE, LOCK },
		[PROC_NLM_GRANTED].nlm_test = { COOKIE, 1, LOCK },
	};

	(void)state;
	for (unsigned id = 0; id < PROC_COUNT; id++)
		check_args(id, args[id]);
	for (createmode3 mode = UNCHECKED; mode <= EXCLUSIVE; mode++)
		check_args(NFS3_CREATE, (union proc_args){ .create = { WHERE, { .mode = mode } } });
	for (ftype3 type = NF3REG; type <= NF3FIFO; type++)
		check_args(NFS3_MKNOD, (union proc_args){ .mknod = { WHERE, { .type = type } } });
}

static void
results_have_their_shape(void **state)
{
	static const union proc_results results[PROC_COUNT] = {
		[NFS3_SETATTR].setattr.SETATTR3res_u.resok = { WCC },
		[NFS3_LOOKUP].lookup.LOOKUP3res_u.resok = { FH, ATTR, ATTR },
		[NFS3_READLINK].readlink.READLINK3res_u.resok = { ATTR, "target" },
		[NFS3_READ].read.READ3res_u.resok = { ATTR, 3, 1, { 3, "abc" } },
		[NFS3_CREATE].create.CREATE3res_u.resok = { { 1, { FH } }, ATTR, WCC },
		[NFS3_RENAME].rename.RENAME3res_u.resok = { WCC, WCC },
		[NFS3_LINK].link.LINK3res_u.resok = { ATTR, WCC },
		[PROC_GETACL].acl = { NFS3_OK, ATTR, 11, LISTS },
		[PROC_SETACL].acl.attributes = ATTR,
		[PROC_MNT].mnt.mountres3_u.mountinfo.fhandle = { 5, "12345" },
		[PROC_NLM_TEST].nlm_test = { COOKIE,
					     { NLM4_DENIED, { { { 1, 7, "owner", 8, 9 } } } } },
		[PROC_NLM_LOCK].nlm = { COOKIE, NLM4_BLOCKED },
	};
	static const union proc_results failure = { .status = NFS3ERR_ACCES };

	(void)state;
	for (unsigned id = 0; id < PROC_COUNT; id++) {
		check_results(id, results[id]);
		if (procs[id].program != NLM_PROGRAM) /* NLM's results begin with a cookie */
			check_results(id, failure);
	}
}

static void
bad_lengths_and_choices_are_refused(void **state)
{
	static const struct {
		const char *shape;
		struct words wire;
	} rows[] = {
		{ "h", { 32, { 65 } } },    { "s", WORDS(3, 0x61006200) },
		{ "s", WORDS(0xffffffff) }, { "d", WORDS(0xfffffffd) },
		{ "t", WORDS(3) },          { "a", { 32, { 2 } } },
		{ "c", { 32, { 3 } } },     { "m", { 32, { 8 } } },
		{ "v", WORDS(0x40000000) }, { "e", WORDS(2, 0) },
		{ "L", { 32, { 1, 2 } } },  { "L", WORDS(ACL_MAX_ENTRIES + 1, 0) },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct buffer *bad = buffer_of(&rows[i].wire);
		size_t size = bad->size;

		assert_false(shape_check(rows[i].shape, bad->data, &size));
		buffer_release(bad);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_have_their_shape),
		cmocka_unit_test(results_have_their_shape),
		cmocka_unit_test(bad_lengths_and_choices_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
