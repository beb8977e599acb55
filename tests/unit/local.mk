if HAVE_CMOCKA
include tests/unit/config/local.mk
include tests/unit/cli/local.mk
endif
