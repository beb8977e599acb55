CLI_UNIT_TESTS = \
	tests/unit/cli/test_bar \
	tests/unit/cli/test_control \
	tests/unit/cli/test_place \
	tests/unit/cli/test_status \
	tests/unit/cli/test_watch
check_PROGRAMS += $(CLI_UNIT_TESTS)
TESTS += $(CLI_UNIT_TESTS)

tests_unit_cli_test_control_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cli_test_control_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_bar_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cli_test_bar_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_place_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cli_test_place_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_status_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cli_test_status_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_watch_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cli_test_watch_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

TESTS += tests/unit/cli/test_programs.sh
EXTRA_DIST += tests/unit/cli/test_programs.sh tests/unit/cli/0.1.0
