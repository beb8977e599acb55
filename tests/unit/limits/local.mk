check_PROGRAMS += tests/unit/limits/test_schedule
TESTS += tests/unit/limits/test_schedule

tests_unit_limits_test_schedule_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_limits_test_schedule_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
