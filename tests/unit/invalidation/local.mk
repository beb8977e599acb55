INVALIDATION_UNIT_TESTS = \
	tests/unit/invalidation/test_bookmarks \
	tests/unit/invalidation/test_effects \
	tests/unit/invalidation/test_news
check_PROGRAMS += $(INVALIDATION_UNIT_TESTS)
TESTS += $(INVALIDATION_UNIT_TESTS)
EXTRA_DIST += tests/unit/invalidation/format-1

INVALIDATION_TEST_FLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) \
	-DNEWS_FIXTURES='"$(abs_top_srcdir)/tests/unit/invalidation/format-1"'

tests_unit_invalidation_test_bookmarks_CPPFLAGS = $(INVALIDATION_TEST_FLAGS)
tests_unit_invalidation_test_bookmarks_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_invalidation_test_effects_CPPFLAGS = $(INVALIDATION_TEST_FLAGS)
tests_unit_invalidation_test_effects_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_invalidation_test_news_CPPFLAGS = $(INVALIDATION_TEST_FLAGS)
tests_unit_invalidation_test_news_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
