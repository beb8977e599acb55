C_TESTS += \
	tests/unit/shared_meta/test_host_clocks \
	tests/unit/shared_meta/test_meta_record

if HAVE_HIREDIS
C_TESTS += tests/unit/shared_meta/test_generations
endif
