if HAVE_HIREDIS
ENGINE_UNIT_TESTS = \
	tests/unit/cluster/test_frame \
	tests/unit/cluster/test_nodes \
	tests/unit/cluster/test_replies
check_PROGRAMS += $(ENGINE_UNIT_TESTS)
TESTS += $(ENGINE_UNIT_TESTS)

tests_unit_cluster_test_frame_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cluster_test_frame_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_cluster_test_nodes_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cluster_test_nodes_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_cluster_test_replies_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cluster_test_replies_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
endif
