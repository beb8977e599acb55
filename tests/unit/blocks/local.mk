BLOCKS_UNIT_TESTS = \
	tests/unit/blocks/test_eviction \
	tests/unit/blocks/test_fit \
	tests/unit/blocks/test_folder \
	tests/unit/blocks/test_guess \
	tests/unit/blocks/test_index \
	tests/unit/blocks/test_large_files \
	tests/unit/blocks/test_lineage \
	tests/unit/blocks/test_pace \
	tests/unit/blocks/test_segment \
	tests/unit/blocks/test_streams
check_PROGRAMS += $(BLOCKS_UNIT_TESTS)
TESTS += $(BLOCKS_UNIT_TESTS)
EXTRA_DIST += tests/unit/blocks/dice.h tests/unit/blocks/format-1

# Its own clock keeps that of libproxy.a from being linked.
tests_unit_blocks_test_eviction_SOURCES = tests/unit/blocks/test_eviction.c \
	tests/unit/blocks/jobs.c tests/unit/blocks/jobs.h
tests_unit_blocks_test_eviction_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_eviction_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_fit_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_fit_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_folder_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) \
	-DFOLDER_FIXTURES='"$(abs_top_srcdir)/tests/unit/blocks/format-1"'
tests_unit_blocks_test_folder_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

# Its own clock keeps that of libproxy.a from being linked.
tests_unit_blocks_test_guess_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_guess_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_index_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_index_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_large_files_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_large_files_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_lineage_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_lineage_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_pace_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_pace_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_segment_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_segment_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_blocks_test_streams_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_blocks_test_streams_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
