NFS_UNIT_TESTS = \
	tests/unit/nfs/test_handle \
	tests/unit/nfs/test_listing \
	tests/unit/nfs/test_path \
	tests/unit/nfs/test_record \
	tests/unit/nfs/test_rpc \
	tests/unit/nfs/test_shape
check_PROGRAMS += $(NFS_UNIT_TESTS)
TESTS += $(NFS_UNIT_TESTS)
EXTRA_DIST += tests/unit/nfs/check.h

tests_unit_nfs_test_handle_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_handle_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_nfs_test_listing_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_listing_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_nfs_test_path_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_path_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_nfs_test_record_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_record_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_nfs_test_rpc_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_rpc_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

tests_unit_nfs_test_shape_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_nfs_test_shape_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)
