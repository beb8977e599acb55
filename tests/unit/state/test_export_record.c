/* Tests the JSON form of an export's saved state. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/state_file.h"
#include "proxy/state/export_record.h"

/* Later releases must still be able to read this text. */
static const char golden[] = "{\n"
			     "  \"format\": 1,\n"
			     "  \"id\": 305419896,\n"
			     "  \"slot\": 5,\n"
			     "  \"bare_size\": 64,\n"
			     "  \"name\": \"/data\",\n"
			     "  \"path\": \"/vol\",\n"
			     "  \"servers\": [\n"
			     "    \"nas\"\n"
			     "  ],\n"
			     "  \"root\": {\n"
			     "    \"handle\": \"00ff10\",\n"
			     "    \"fsid\": \"fedcba9876543210\",\n"
			     "    \"fileid\": \"0000000000000002\"\n"
			     "  }\n"
			     "}";

static void
the_format_is_golden(void **state)
{
	struct config_server server = { .host = "nas" };
	struct config_export config = {
		.name = "/data", .path = "/vol", .servers = &server, .server_count = 1
	};
	struct export_record saved = {
		.tag = { .id = 0x12345678, .slot = 5, .bare_size = 64 },
		.identified = true,
		.root = { .handle = { 3, "\0\xff\x10" }, .fsid = 0xfedcba9876543210, .fileid = 2 }
	};
	json_t *json = json_loads(golden, 0, NULL);
	struct export_record loaded;
	char *text;

	(void)state;
	export_record_set_names(&saved, &config);
	text = export_record_format(&saved);
	assert_string_equal(text, golden);
	free(text);
	assert_null(export_record_parse(&loaded, json));
	assert_null(identity_difference(&loaded.root, &saved.root));
	text = export_record_format(&loaded);
	assert_string_equal(text, golden);
	free(text);

	assert_true(export_record_matches(&loaded, &config));
	config.name = "/renamed";
	assert_false(export_record_matches(&loaded, &config));
	assert_true(export_record_matches_renamed(&loaded, &config));
	server.host = "other";
	assert_false(export_record_matches_renamed(&loaded, &config));
	json_decref(saved.names);
	json_decref(loaded.names);
	json_decref(json);
}

#define HEX_20 "000102030405060708090a0b0c0d0e0f10111213"
#define TEMPLATE(key) "{\"key\": " #key ", \"handle\": \"" HEX_20 HEX_20 HEX_20 "\"}"

static void
templates_keep_their_keys_and_order(void **state)
{
	json_t *json = json_loads(golden, 0, NULL), *saved;
	struct export_record record;
	char *text;

	(void)state;
	json_object_set_new(json, "templates",
			    json_loads("[" TEMPLATE(65535) ", " TEMPLATE(0) "]", 0, NULL));
	assert_null(export_record_parse(&record, json));
	assert_int_equal(record.tag.template_count, 2);
	assert_int_equal(record.tag.templates[0].key, 65535);
	assert_int_equal(record.tag.templates[0].handle.size, 60);
	text = export_record_format(&record);
	saved = json_loads(text, 0, NULL);
	assert_true(json_equal(saved, json));
	free(text);
	export_record_clear(&record);
	json_decref(saved);
	json_decref(json);
}

static void
each_kind_of_damage_has_its_message(void **state)
{
	static const char *const rows[][3] = {
		{ "format", "null", "it has no format number" },
		{ "format", "2", "its format is that of a later release" },
		{ "name", "1", "a field is missing" },
		{ "id", "-1", "a number is out of range" },
		{ "id", "2147483648", "a number is out of range" },
		{ "slot", "128", "a number is out of range" },
		{ "bare_size", "62", "a number is out of range" },
		{ "former_roots", "[1]", "its former roots are damaged" },
		{ "templates", "{}", "its templates are damaged" },
		{ "templates", "[" TEMPLATE(65536) "]", "its templates are damaged" },
		{ "templates", "[" TEMPLATE(1) ", " TEMPLATE(1) "]", "its templates are damaged" },
		{ "templates", "[{\"key\": 1, \"handle\": \"00\"}]", "its templates are damaged" },
		{ "standings", "[]", "its standings are damaged" },
		{ "root", "{}", "its root is damaged" },
		{ "root", "{\"handle\": \"0\", \"fsid\": \"01\", \"fileid\": \"02\"}",
		  "its root is damaged" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		json_t *json = json_loads(golden, 0, NULL);
		struct export_record record;
		const char *problem;

		json_object_set_new(json, rows[i][0],
				    json_loads(rows[i][1], JSON_DECODE_ANY, NULL));
		problem = state_file_check_format(json, EXPORT_RECORD_FORMAT);
		if (problem == NULL)
			problem = export_record_parse(&record, json);
		assert_string_equal(problem != NULL ? problem : "accepted", rows[i][2]);
		json_decref(json);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_format_is_golden),
		cmocka_unit_test(templates_keep_their_keys_and_order),
		cmocka_unit_test(each_kind_of_damage_has_its_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
