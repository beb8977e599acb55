C_TESTS += \
	tests/unit/nfs/test_changes \
	tests/unit/nfs/test_handle \
	tests/unit/nfs/test_huge_pool \
	tests/unit/nfs/test_listing \
	tests/unit/nfs/test_path \
	tests/unit/nfs/test_record \
	tests/unit/nfs/test_rpc \
	tests/unit/nfs/test_shape \
	tests/unit/nfs/test_version
EXTRA_DIST += \
	tests/unit/nfs/check.h
