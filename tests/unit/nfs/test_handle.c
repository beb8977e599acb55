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
	struct handle_tag tag = { 0x12345678, 5, size >= 63 ? size : 0 },
			  other = { 0x12345679, 6, 0 };
	char bytes[NFS3_FHSIZE], golden[NFS3_FHSIZE + 1] = "";
	nfs_fh3 nas = { { size, bytes } }, view;
	struct handle ours;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)(0xa0 + i);
	memcpy(mempcpy(golden, prefix, strlen(prefix)), bytes, size);
	memset(&ours, 0xff, sizeof(ours));
	assert_true(handle_wrap(tag, &nas, &ours));
	assert_int_equal(ours.size, strlen(prefix) + size + padding);
	assert_memory_equal(ours.data, golden, ours.size);
	view = handle_view(&ours);
	assert_false(handle_unwrap(other, &view));
	assert_true(handle_unwrap(tag, &view));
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
		assert_false(handle_unwrap((struct handle_tag){ 0, 0, 64 },
					   &(nfs_fh3){ { size, "\0\0\0" } }));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_size_has_its_golden_form),
		cmocka_unit_test(part_of_a_tag_is_no_handle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
