/* Tests the tags that handle_wrap() puts on file handles of every size. */
#include "tests/unit/nfs/check.h"

#include "nfs/handle.h"

/* Clients keep these bytes across upgrades, so this table must never change. */
static const struct {
	uint32_t from, to;
	const char *tag;
	uint32_t padding;
} forms[] = {
	{ 0, 59, "\x12\x34\x56\x78", 0 },
	{ 60, 62, "\x85", 0 },
	{ 63, 63, "", 1 },
	{ 64, 64, "", 0 },
};

static void
check_form(uint32_t size, const char *prefix, uint32_t padding)
{
	struct handle_tag tag = { .id = 0x12345678, .slot = 5, .bare_size = size >= 63 ? size : 0 };
	struct handle_tag other = { .id = 0x12345679, .slot = 6 };
	char bytes[NFS3_FHSIZE], golden[NFS3_FHSIZE + 1] = "";
	nfs_fh3 nas = { { size, bytes } }, view;
	struct handle ours, scratch;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)(0xa0 + i);
	memcpy(mempcpy(golden, prefix, strlen(prefix)), bytes, size);
	memset(&ours, 0xff, sizeof(ours));
	assert_true(handle_wrap(tag, &nas, &ours));
	assert_int_equal(ours.size, strlen(prefix) + size + padding);
	assert_memory_equal(ours.data, golden, ours.size);
	view = handle_view(&ours);
	assert_false(handle_unwrap(other, &view, &scratch));
	assert_true(handle_unwrap(tag, &view, &scratch));
	assert_true(handle_equal(&view, &nas));
	assert_int_equal(handle_wrap(other, &nas, &ours), size < 63);
}

static void
every_size_has_its_golden_form(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT(forms); i++)
		for (uint32_t size = forms[i].from; size <= forms[i].to; size++)
			check_form(size, forms[i].tag, forms[i].padding);
}

static void
part_of_a_tag_is_no_handle(void **state)
{
	(void)state;
	for (uint32_t size = 0; size < 4; size++)
		assert_false(handle_unwrap((struct handle_tag){ .bare_size = 64 },
					   &(nfs_fh3){ { size, "\0\0\0" } }, NULL));
}

static struct handle
filled(uint8_t size, char byte)
{
	struct handle handle = { .size = size };

	memset(handle.data, byte, size);
	return handle;
}

static struct handle_tag
tag_with(const struct handle_template *templates, uint16_t count)
{
	return (struct handle_tag){ 0x12345678, HANDLE_NO_SLOT, 0, count, templates };
}

/* Wraps `nas`, and checks that only `tag` unwraps the result, and that it gives `nas` again. */
static struct handle
round_trip(struct handle_tag tag, const struct handle *nas)
{
	struct handle_tag other = { 0x12345679, 0x12, 64, tag.template_count, tag.templates };
	nfs_fh3 view = handle_view(nas);
	struct handle ours, scratch;

	assert_true(handle_wrap(tag, &view, &ours));
	view = handle_view(&ours);
	assert_false(handle_unwrap(other, &view, &scratch));
	assert_true(handle_unwrap(tag, &view, &scratch));
	assert_true(handle_matches(nas, &view));
	return ours;
}

/* Clients keep these bytes across upgrades too. */
static void
a_packed_handle_has_its_golden_form(void **state)
{
	struct handle_template template = { 0xabcd, filled(63, 't') };
	struct handle nas = template.handle, ours;
	char text[HANDLE_TEXT_SIZE];

	(void)state;
	nas.data[1] = 1;
	nas.data[4] = 4;
	nas.data[62] = 62;
	ours = round_trip(tag_with(&template, 1), &nas);
	assert_string_equal(handle_format(&ours, text), "92345678abcda0000001740104743e");
}

static void
up_to_50_bytes_may_differ_from_the_template(void **state)
{
	(void)state;
	for (uint8_t size = HANDLE_LONG_MIN; size <= NFS3_FHSIZE; size++) {
		struct handle_template template = { 1, filled(size, 't') };
		struct handle nas = template.handle, ours;
		nfs_fh3 view = handle_view(&nas);

		for (size_t i = 0; i < 50; i++) {
			nas.data[i] = (char)i;
			round_trip(tag_with(&template, 1), &nas);
		}
		nas.data[size - 1] = 0;
		assert_false(handle_wrap(tag_with(&template, 1), &view, &ours));
	}
}

static void
later_forms_do_not_change_a_packed_handle(void **state)
{
	(void)state;
	for (uint8_t size = HANDLE_LONG_MIN; size <= NFS3_FHSIZE; size++) {
		struct handle_template templates[2] = { { 1, filled(size, 't') } };
		struct handle_tag tag = tag_with(templates, 1);
		struct handle nas = templates[0].handle, before, after;
		nfs_fh3 view;

		memset(nas.data, 'n', 40);
		before = round_trip(tag, &nas);
		templates[1] = handle_new_template(tag, &nas);
		tag.template_count = 2;
		tag.slot = 5;
		tag.bare_size = size >= HANDLE_BARE_MIN ? size : 0;
		after = round_trip(tag, &nas);
		view = handle_view(&after);
		assert_true(handle_matches(&before, &view));
	}
}

static void
templates_get_distinct_keys(void **state)
{
	struct handle nas = filled(64, 't');
	struct handle_template first = handle_new_template(tag_with(NULL, 0), &nas);

	(void)state;
	assert_int_not_equal(handle_new_template(tag_with(&first, 1), &nas).key, first.key);
}

static void
a_damaged_packed_handle_is_no_handle(void **state)
{
	static const char *const damaged[] = {
		"92345678000100000000",   /* another template's key */
		"92345678abcd000000",     /* part of a mask */
		"92345678abcd8000000001", /* too few bytes */
		"92345678abcd0000000001", /* too many */
		"92345678abcd00000001",   /* a pair beyond the end */
	};
	struct handle_template template = { 0xabcd, filled(60, 't') };

	(void)state;
	for (size_t i = 0; i < COUNT(damaged); i++) {
		struct handle ours, scratch;
		nfs_fh3 view;

		assert_true(handle_parse(&ours, damaged[i]));
		view = handle_view(&ours);
		assert_false(handle_unwrap(tag_with(&template, 1), &view, &scratch));
		assert_true(handle_matches(&ours, &view));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_size_has_its_golden_form),
		cmocka_unit_test(part_of_a_tag_is_no_handle),
		cmocka_unit_test(a_packed_handle_has_its_golden_form),
		cmocka_unit_test(up_to_50_bytes_may_differ_from_the_template),
		cmocka_unit_test(later_forms_do_not_change_a_packed_handle),
		cmocka_unit_test(templates_get_distinct_keys),
		cmocka_unit_test(a_damaged_packed_handle_is_no_handle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
