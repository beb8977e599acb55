if HAVE_HIREDIS
check_PROGRAMS += tests/unit/cluster/test_frame tests/unit/cluster/test_replies
TESTS += tests/unit/cluster/test_frame tests/unit/cluster/test_replies

tests_unit_cluster_test_frame_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cluster_test_frame_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)

tests_unit_cluster_test_replies_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_cluster_test_replies_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
endif
