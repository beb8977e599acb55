METACACHE_UNIT_TESTS = \
	tests/unit/metacache/test_acls \
	tests/unit/metacache/test_eviction \
	tests/unit/metacache/test_freshness \
	tests/unit/metacache/test_hearsay \
	tests/unit/metacache/test_names \
	tests/unit/metacache/test_nas_clock \
	tests/unit/metacache/test_places \
	tests/unit/metacache/test_snapshot \
	tests/unit/metacache/test_table \
	tests/unit/metacache/test_users
check_PROGRAMS += $(METACACHE_UNIT_TESTS)
TESTS += $(METACACHE_UNIT_TESTS)
EXTRA_DIST += tests/unit/metacache/format-1 tests/unit/metacache/format-2 \
	tests/unit/metacache/format-3

METACACHE_RIG = tests/unit/metacache/rig.c tests/unit/metacache/rig.h
METACACHE_TEST_LIBS = libmetacache.a $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_metacache_test_acls_SOURCES = tests/unit/metacache/test_acls.c $(METACACHE_RIG)
tests_unit_metacache_test_acls_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_acls_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_eviction_SOURCES = tests/unit/metacache/test_eviction.c $(METACACHE_RIG)
tests_unit_metacache_test_eviction_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_eviction_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_freshness_SOURCES = tests/unit/metacache/test_freshness.c $(METACACHE_RIG)
tests_unit_metacache_test_freshness_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_freshness_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_hearsay_SOURCES = tests/unit/metacache/test_hearsay.c $(METACACHE_RIG)
tests_unit_metacache_test_hearsay_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_hearsay_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_names_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_names_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_nas_clock_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_nas_clock_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_places_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_places_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_snapshot_SOURCES = tests/unit/metacache/test_snapshot.c $(METACACHE_RIG)
tests_unit_metacache_test_snapshot_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) \
	-DFIXTURES='"$(abs_top_srcdir)/tests/unit/metacache"'
tests_unit_metacache_test_snapshot_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_table_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_table_LDADD = $(METACACHE_TEST_LIBS)

tests_unit_metacache_test_users_SOURCES = tests/unit/metacache/test_users.c $(METACACHE_RIG)
tests_unit_metacache_test_users_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_metacache_test_users_LDADD = $(METACACHE_TEST_LIBS)
