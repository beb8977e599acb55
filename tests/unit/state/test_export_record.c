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
	struct export_record saved = { .tag = { 0x12345678, 5, 64 },
				       .identified = true,
				       .root = { { 3, "\0\xff\x10" }, 0xfedcba9876543210, 2 } };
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
		cmocka_unit_test(each_kind_of_damage_has_its_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
