/* Tests the translation of handles, fsids, names and listings between a client and the NAS. */
#include "tests/unit/nfs/check.h"

#include "proxy/front/translate.h"

/* clang-format off */
#define ROOT { { 4, "root" } }
#define BELOW { { 5, "below" } }
/* clang-format on */

static const struct config_export writable, read_only = { .read_only = true };

static struct export *
export_of(const struct config_export *config, uint32_t id)
{
	static struct export export = {
		.identified = true, .root = { .handle = { 4, "root" }, .fsid = 1, .fileid = 2 }
	};

	export.config = config;
	export.id = id;
	return &export;
}

/* Clients keep these values across upgrades, so the table must never change. */
static void
fsids_are_golden(void **state)
{
	static const struct {
		uint32_t id;
		uint64_t theirs, ours;
	} rows[] = {
		{ 0, 0, 0x9e3779b97f4a7c15 },
		{ 1, 0xff, 0x3c6ef372fe94f8d5 },
		{ 0x7fffffff, 1, 0xbfa53e0a80000001 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[NFS3_GETATTR] };
		struct reply reply = { 0 };
		struct handle scratch;
		fattr3 *attributes = reply_attributes(&reply, call.proc);

		attributes->fsid = rows[i].theirs;
		translate_reply(export_of(&writable, rows[i].id), &call, &reply, &scratch);
		assert_int_equal(attributes->fsid, rows[i].ours);
	}
}

static void
calls_stay_within_the_export(void **state)
{
	static const struct {
		const struct config_export *config;
		unsigned proc;
		union proc_args args;
		nfsstat3 status;
		const char *name;
	} rows[] = {
		{ &writable, NFS3_LOOKUP, { .name = { ROOT, ".." } }, NFS3_OK, "." },
		{ &writable, NFS3_LOOKUP, { .name = { BELOW, ".." } }, NFS3_OK, ".." },
		{ &writable, NFS3_LOOKUP, { .name = { BELOW, "../.." } }, NFS3ERR_ACCES, NULL },
		{ &writable,
		  NFS3_LINK,
		  { .link = { BELOW, { { { 8, "\0\0\0\1root" } }, "a" } } },
		  NFS3_OK,
		  "a" },
		{ &writable,
		  NFS3_LINK,
		  { .link = { BELOW, { { { 8, "\0\0\0\2root" } }, "a" } } },
		  NFS3ERR_XDEV,
		  NULL },
		{ &read_only, NFS3_LOOKUP, { .name = { ROOT, "a" } }, NFS3_OK, "a" },
		{ &read_only, NFS3_REMOVE, { .name = { ROOT, "a" } }, NFS3ERR_ROFS, NULL },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[rows[i].proc], .args = rows[i].args };
		struct handle scratch;

		assert_int_equal(translate_call(export_of(rows[i].config, 1), &call, &scratch),
				 rows[i].status);
		if (rows[i].name != NULL)
			assert_string_equal(call_name(&call, 0)->name, rows[i].name);
	}
}

static void
another_handle_of_the_root_leads_no_higher(void **state)
{
	struct call call = { .proc = &procs[NFS3_LOOKUP],
			     .args.name = { { { 5, "alias" } }, ".." } };
	struct reply reply = { 0 };
	LOOKUP3resok *found = &reply.results.lookup.LOOKUP3res_u.resok;
	struct handle scratch;

	(void)state;
	found->object = (nfs_fh3){ { 5, "above" } };
	found->dir_attributes = (post_op_attr){ TRUE, { { .fsid = 1, .fileid = 2 } } };
	translate_reply(export_of(&writable, 1), &call, &reply, &scratch);
	assert_int_equal(found->object.data.data_len, 9);
	assert_memory_equal(found->object.data.data_val, "\0\0\0\1alias", 9);
}

static void
longer_handles_push_entries_to_the_next_page(void **state)
{
	/* Each entry grows from 44 bytes to 48, and the rest of the reply takes 24. */
	static const struct words two = WORDS(1, 0, 3, 1, 0x61000000, 0, 1, 0, 1, 4, 7, 1, 0, 4, 1,
					      0x62000000, 0, 2, 0, 1, 4, 8, 0, 1);
	static const uint32_t rows[][2] = {
		{ 0, 0 }, { 71, 0 }, { 72, 1 }, { 119, 1 }, { 120, 2 }
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[NFS3_READDIRPLUS],
				     .args.readdirplus.maxcount = rows[i][0] };
		struct reply reply = { .record = buffer_of(&two) };
		struct listing *listing = &reply.results.listing;
		struct handle scratch;

		*listing = (struct listing){ .entries = reply.record->data,
					     .size = reply.record->size };
		translate_reply(export_of(&writable, 1), &call, &reply, &scratch);
		assert_int_equal(listing->status, rows[i][1] > 0 ? NFS3_OK : NFS3ERR_TOOSMALL);
		if (listing->status == NFS3_OK) {
			assert_int_equal(listing->size, 48 * rows[i][1] + LISTING_END_SIZE);
			assert_int_equal(listing->entries[listing->size - 1],
					 rows[i][1] == 2); /* eof */
		}
		reply_clear(&reply);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fsids_are_golden),
		cmocka_unit_test(calls_stay_within_the_export),
		cmocka_unit_test(another_handle_of_the_root_leads_no_higher),
		cmocka_unit_test(longer_handles_push_entries_to_the_next_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
