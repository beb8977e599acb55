C_TESTS += \
	tests/unit/metacache/test_acl_cache \
	tests/unit/metacache/test_dirtree \
	tests/unit/metacache/test_freshness \
	tests/unit/metacache/test_hashtable \
	tests/unit/metacache/test_icache_evict \
	tests/unit/metacache/test_import \
	tests/unit/metacache/test_names \
	tests/unit/metacache/test_nas_clock \
	tests/unit/metacache/test_path_digest \
	tests/unit/metacache/test_remote_invalidation \
	tests/unit/metacache/test_snapshot \
	tests/unit/metacache/test_users
EXTRA_DIST += \
	tests/unit/metacache/format-2 \
	tests/unit/metacache/format-3

tests_unit_metacache_test_acl_cache_SOURCES = \
	tests/unit/metacache/test_acl_cache.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_freshness_SOURCES = \
	tests/unit/metacache/test_freshness.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_icache_evict_SOURCES = \
	tests/unit/metacache/test_icache_evict.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_import_SOURCES = \
	tests/unit/metacache/test_import.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_remote_invalidation_SOURCES = \
	tests/unit/metacache/test_remote_invalidation.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_snapshot_SOURCES = \
	tests/unit/metacache/test_snapshot.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h

tests_unit_metacache_test_users_SOURCES = \
	tests/unit/metacache/test_users.c \
	tests/unit/metacache/meta_fixture.c \
	tests/unit/metacache/meta_fixture.h
