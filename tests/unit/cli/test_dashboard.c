/* Tests the recent rates and the layout of status --watch. */
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include <cmocka.h>

#include "proxy/cli/dashboard.h"
#include "proxy/cli/recent_stats.h"

#define LONG_ADDRESS "2001:db8f:1111:2222:3333:4444:5555:666"

/* Makes a link's status. `quick` of its calls took up to 1 ms, and the others up to 11 ms. */
static json_t *
make_link(const char *server, const char *local, int bytes, int quick, int calls)
{
	return json_pack("{s:s, s:s, s:s, s:i, s:i, s:{s:i, s:[[f, i], [f, i]]}}", "server", server,
			 "local", local, "state", "up", "bytes_read", bytes, "calls", calls,
			 "latency", "count", calls, "buckets", 0.001, quick, 0.011, calls);
}

static json_t *
make_status(int uptime, json_t *links)
{
	return json_pack("{s:i, s:i, s:[{s:s, s:o}]}", "format", 1, "uptime_s", uptime, "exports",
			 "name", u8"/d\u4e2d\033[2J", "links", links);
}

/* Adds a status with this one link, and returns the link, which `recent` now owns. */
static json_t *
add_sample(struct recent_stats *recent, int now, int uptime, json_t *link)
{
	json_t *status = make_status(uptime, json_pack("[o]", link));

	recent_stats_add(recent, status, now);
	json_decref(status);
	return link;
}

static const json_t *
recent_field(const json_t *object, const char *key)
{
	return json_object_get(json_object_get(object, "recent"), key);
}

static int
microseconds(const json_t *link, const char *key)
{
	return (int)(1e6 * json_number_value(recent_field(json_object_get(link, "latency"), key)) +
		     0.5);
}

static void
percentiles_cover_only_the_window(void **state)
{
	struct recent_stats recent = { 0 };
	const json_t *link;

	(void)state;
	add_sample(&recent, 0, 0, make_link("a", "", 0, 0, 5000));
	link = add_sample(&recent, 2, 2, make_link("a", "", 3000, 80, 5100));
	assert_int_equal(json_number_value(recent_field(link, "read_bytes_per_s")), 1500);
	assert_int_equal(microseconds(link, "p50_s"), 625);
	assert_int_equal(microseconds(link, "p90_s"), 6000);
	for (int i = 1; i < 2 * RECENT_STATS_HISTORY; i++) {
		link = add_sample(&recent, 2 + i, 2 + i, make_link("a", "", 3000, 80, 5100));
		assert_int_equal(microseconds(link, "p99_s"), i < RECENT_STATS_WINDOW ? 10500 : 0);
	}
	assert_int_equal(json_array_size(recent_field(link, "history")), RECENT_STATS_HISTORY);
	recent_stats_clear(&recent);
}

static char *
draw(const struct recent_stats *recent, unsigned columns, bool utf8)
{
	struct screen screen = { .columns = columns, .utf8 = utf8 };
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	dashboard_draw(&screen, recent->samples[recent->count - 1].status);
	for (size_t i = 0; i < screen.line_count; i++) {
		wchar_t line[SCREEN_MAX_COLUMNS + 1];
		size_t length = mbstowcs(line, screen.lines[i], SCREEN_MAX_COLUMNS + 1);

		assert_in_range(wcswidth(line, length), 0, columns);
		assert_true(utf8 || length == strlen(screen.lines[i]));
		fprintf(out, "%s\n", screen.lines[i]);
	}
	screen_clear(&screen);
	fclose(out);
	return text;
}

static void
expect_frame_contains(const struct recent_stats *recent, bool utf8, const char *part)
{
	char *text = draw(recent, 80, utf8);

	if (strstr(text, part) == NULL)
		fail_msg("no \"%s\" in:\n%s", part, text);
	free(text);
}

static void
history_has_a_gap_at_a_restart(void **state)
{
	static const int samples[][2] = { { 50, 0 },    { 51, 0 }, { 52, 1 },
					  { 53, 7001 }, { 0, 10 }, { 1, 3510 } };
	struct recent_stats recent = { 0 };

	(void)state;
	for (int i = 0; i < 6; i++)
		add_sample(&recent, i, samples[i][0], make_link("a", "", samples[i][1], 0, 0));
	expect_frame_contains(&recent, false, " _.# =\n");
	expect_frame_contains(&recent, true, u8" \u2581\u2582\u2588 \u2585\n");
	expect_frame_contains(&recent, false, "/d\\xe4\\xb8\\xad\\x1b[2J");
	recent_stats_clear(&recent);
}

static void
long_addresses_stay_whole_and_lines_fit_any_width(void **state)
{
	struct recent_stats recent = { 0 };

	(void)state;
	for (int i = 0; i < 30; i++) {
		json_t *status = make_status(
			i,
			json_pack("[o, o]", make_link(LONG_ADDRESS "1", LONG_ADDRESS "2", i, 0, 0),
				  make_link(LONG_ADDRESS "1", LONG_ADDRESS "3", 0, 0, 0)));

		recent_stats_add(&recent, status, i);
		json_decref(status);
	}
	expect_frame_contains(&recent, false, "\n" LONG_ADDRESS "1 " LONG_ADDRESS "3\n");
	expect_frame_contains(&recent, false, " #################\n");
	for (unsigned columns = 1; columns <= SCREEN_MAX_COLUMNS; columns++) {
		free(draw(&recent, columns, false));
		free(draw(&recent, columns, true));
	}
	recent_stats_clear(&recent);
}

static void
the_busiest_users_come_first(void **state)
{
	struct recent_stats recent = { 0 };
	char *text;

	(void)state;
	for (int second = 0; second < 2; second++) {
		json_t *status = make_status(second, json_array()), *users = json_array();

		/* The users with the highest totals have the lowest recent rates. */
		for (int i = 0; i < 9; i++)
			json_array_append_new(users,
					      json_pack("{s:i, s:i}", "uid", 900000 + i, "calls",
							1000 - 100 * i + second * i));
		json_object_set_new(status, "users", users);
		recent_stats_add(&recent, status, second);
		json_decref(status);
	}
	expect_frame_contains(&recent, false, "TO NAS/S\n900008 ");
	text = draw(&recent, 80, false);
	assert_non_null(strstr(text, "900005"));
	assert_null(strstr(text, "900004"));
	free(text);
	recent_stats_clear(&recent);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_cover_only_the_window),
		cmocka_unit_test(history_has_a_gap_at_a_restart),
		cmocka_unit_test(long_addresses_stay_whole_and_lines_fit_any_width),
		cmocka_unit_test(the_busiest_users_come_first),
	};

	if (setlocale(LC_CTYPE, "C.UTF-8") == NULL)
		return 77;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
