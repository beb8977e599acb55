# Each test is built from the source file of its name, and linked with LDADD unless it has its own.
C_TESTS =

if HAVE_CMOCKA
include tests/unit/blocks/local.mk
include tests/unit/cli/local.mk
include tests/unit/config/local.mk
include tests/unit/core/local.mk
include tests/unit/doctor/local.mk
include tests/unit/fence/local.mk
include tests/unit/front/local.mk
include tests/unit/invalidation/local.mk
include tests/unit/kernel/local.mk
include tests/unit/lib/local.mk
include tests/unit/limits/local.mk
include tests/unit/link/local.mk
include tests/unit/locks/local.mk
include tests/unit/memcached/local.mk
include tests/unit/metacache/local.mk
include tests/unit/metrics/local.mk
include tests/unit/nfs/local.mk
include tests/unit/redis/local.mk
include tests/unit/router/local.mk
include tests/unit/shared_meta/local.mk
include tests/unit/state/local.mk
include tests/unit/tasks/local.mk
include tests/unit/trace/local.mk
include tests/unit/writes/local.mk
include tests/sim/local.mk
endif

check_PROGRAMS += $(C_TESTS)
TESTS += $(C_TESTS)
