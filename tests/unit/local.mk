if HAVE_CMOCKA
include tests/unit/blocks/local.mk
include tests/unit/cluster/local.mk
include tests/unit/config/local.mk
include tests/unit/cli/local.mk
include tests/unit/limits/local.mk
include tests/unit/locks/local.mk
include tests/unit/doctor/local.mk
include tests/unit/invalidation/local.mk
include tests/unit/metacache/local.mk
include tests/unit/nfs/local.mk
include tests/unit/proxy/local.mk
include tests/sim/local.mk
endif
