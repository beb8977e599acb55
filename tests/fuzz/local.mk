EXTRA_DIST += tests/fuzz/corpus

if FUZZERS
noinst_PROGRAMS += tests/fuzz/config
tests_fuzz_config_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_config_LDADD = $(CONFIG_LIBS)
endif
