C_TESTS += \
	tests/unit/cli/test_control_client \
	tests/unit/cli/test_dashboard \
	tests/unit/cli/test_path_mapper \
	tests/unit/cli/test_progress_bar \
	tests/unit/cli/test_status_table
TESTS += tests/unit/cli/test_programs.sh
EXTRA_DIST += \
	tests/unit/cli/0.1.0 tests/unit/cli/0.2.0 \
	tests/unit/cli/test_programs.sh

tests_unit_cli_test_control_client_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_dashboard_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_path_mapper_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_progress_bar_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)

tests_unit_cli_test_status_table_LDADD = $(CLI_LIBS) $(CMOCKA_LIBS)
