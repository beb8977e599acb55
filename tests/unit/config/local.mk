CONFIG_UNIT_TESTS = \
	tests/unit/config/test_address \
	tests/unit/config/test_config \
	tests/unit/config/test_escape \
	tests/unit/config/test_manual
check_PROGRAMS += $(CONFIG_UNIT_TESTS)
TESTS += $(CONFIG_UNIT_TESTS)

tests_unit_config_test_address_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_config_test_address_LDADD = $(CONFIG_LIBS) $(CMOCKA_LIBS)

tests_unit_config_test_config_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_config_test_config_LDADD = $(CONFIG_LIBS) $(CMOCKA_LIBS)

tests_unit_config_test_escape_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_config_test_escape_LDADD = $(CONFIG_LIBS) $(CMOCKA_LIBS)

tests_unit_config_test_manual_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) -DDOC_DIR='"$(abs_top_srcdir)/doc"'
tests_unit_config_test_manual_LDADD = $(CONFIG_LIBS) $(CMOCKA_LIBS)
