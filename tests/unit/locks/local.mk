check_PROGRAMS += tests/unit/locks/test_ranges
TESTS += tests/unit/locks/test_ranges

tests_unit_locks_test_ranges_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_locks_test_ranges_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
