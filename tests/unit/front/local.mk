C_TESTS += \
	tests/unit/front/test_admit_queue \
	tests/unit/front/test_drc \
	tests/unit/front/test_drc_expiry \
	tests/unit/front/test_sendq \
	tests/unit/front/test_sendq_zerocopy \
	tests/unit/front/test_translate

tests_unit_front_test_sendq_zerocopy_LDFLAGS = \
	$(AM_LDFLAGS) -Wl,--wrap=free,--wrap=munlock,--wrap=pipe2,--wrap=vmsplice,--wrap=splice
