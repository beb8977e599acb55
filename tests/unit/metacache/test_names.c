/* Tests the packed names of a directory against a simple model. */
#include <stdio.h>

#include "metacache/names.h"
#include "tests/unit/nfs/check.h"

#define TEXTS 700

/* A names_model is the expected state of one name. `fileid` is the step that added the name. */
struct names_model {
	bool live;
	enum name_kind kind;
	uint64_t fileid;
};

static struct name_entry
name_for(unsigned number, enum name_kind kind, uint64_t serial)
{
	static char text[NAMES_MAX_SIZE];
	int size = snprintf(text, sizeof(text), "%0*u", (int)(number % 200), number);

	/* The cookies are unordered, like those of a hashed directory. */
	return (struct name_entry){ kind,         text,
				    (size_t)size, { { number % 2 * (size > 1), text } },
				    serial,       serial * UINT64_C(0x9e3779b97f4a7c15) };
}

/* Reads the listing one name at a time, seeking to the previous name's cookie for each. */
static void
assert_listing(struct names *names, const struct names_model *model)
{
	uint64_t cookie = 0, last_rank = 0;
	struct names_cursor cursor;
	struct name_entry name;
	size_t count = 0, expected = 0;

	for (;; cookie = name.cookie, count++) {
		uint64_t rank;

		assert_true(names_seek(names, cookie, &cursor));
		if (!names_next(names, &cursor, &name))
			break;
		rank = name.fileid + (name.kind == NAME_LISTED ? UINT32_MAX : 0);
		assert_true(name_entry_in_listing(&name) && rank > last_rank);
		assert_int_equal(names_nas_cookie(name.cookie),
				 name.kind == NAME_LISTED ? name_for(0, 0, name.fileid).cookie : 0);
		last_rank = rank;
	}
	for (size_t i = 0; i < TEXTS; i++)
		expected += model[i].live && model[i].kind <= NAME_ADDED;
	assert_int_equal(count, expected);
	assert_int_equal(names->listed_count, expected);
}

static void
random_step(struct names *names, struct mem_owner owner, struct names_model *model, uint64_t step,
	    unsigned *seed)
{
	unsigned number = (unsigned)rand_r(seed) % TEXTS, choice = (unsigned)rand_r(seed) % 200;
	struct name_entry name = name_for(number, choice % 4, step), found;
	struct names_model *known = &model[number];

	assert_int_equal(names_find(names, name.text, name.size, &found), known->live);
	if (known->live) {
		assert_int_equal(found.kind, known->kind);
		assert_int_equal(found.fileid, known->fileid);
		assert_int_equal(found.handle.data.data_len, name.handle.data.data_len);
	}
	if (choice == 0) {
		names_forget_unlisted(names);
		for (size_t i = 0; i < TEXTS; i++)
			model[i].live &= model[i].kind <= NAME_ADDED;
	} else if (choice < 50) {
		names_remove(names, name.text, name.size);
		known->live = false;
	} else {
		*known = (struct names_model){ names_add(names, owner, &name), name.kind, step };
	}
}

static void
random_steps_agree_with_a_plain_model(void **state)
{
	(void)state;
	for (unsigned run = 1; run <= 6; run++) {
		struct mem_account account = { .limit = run % 2 ? 1 << 24 : 40000 * run };
		struct mem_owner owner = { &account, true };
		struct names *names = names_new(owner);
		struct names_model model[TEXTS] = { 0 };
		unsigned seed = run;

		for (uint64_t step = 1; step <= 5000; step++) {
			random_step(names, owner, model, step, &seed);
			assert_int_equal(names->bytes, account.used);
			if (step % 500 == 0)
				assert_listing(names, model);
		}
		assert_in_range(account.used, 60000, account.limit);
		names_free(names, owner);
		assert_int_equal(account.used, 0);
	}
}

static void
a_reader_continues_from_a_removed_name(void **state)
{
	struct mem_account account = { .limit = 1 << 20 };
	struct mem_owner owner = { &account, false };
	struct names *names = names_new(owner);
	struct names_cursor cursor;
	struct name_entry name;

	(void)state;
	for (unsigned i = 1; i <= 3; i++) {
		name = name_for(i, NAME_LISTED, i);
		assert_true(names_add(names, owner, &name));
	}
	name = name_for(2, NAME_LISTED, 2);
	names_remove(names, name.text, name.size);
	assert_true(names_seek(names, name.cookie, &cursor));
	assert_true(names_next(names, &cursor, &name));
	assert_int_equal(name.fileid, 3);
	assert_false(names_seek(names, name.cookie + 1, &cursor));
	names_free(names, owner);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_steps_agree_with_a_plain_model),
		cmocka_unit_test(a_reader_continues_from_a_removed_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
