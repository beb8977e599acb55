EXTRA_DIST += tests/fuzz/corpus

if FUZZERS
noinst_PROGRAMS += tests/fuzz/config
tests_fuzz_config_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_config_LDADD = $(CONFIG_LIBS)

noinst_PROGRAMS += tests/fuzz/bulletin
tests_fuzz_bulletin_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_bulletin_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/call
tests_fuzz_call_SOURCES = tests/fuzz/call.c tests/fuzz/subject.h
tests_fuzz_call_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_call_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/reply
tests_fuzz_reply_SOURCES = tests/fuzz/reply.c tests/fuzz/subject.h
tests_fuzz_reply_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_reply_LDADD = $(PROXY_LIBS)

if HAVE_HIREDIS
noinst_PROGRAMS += tests/fuzz/engine
tests_fuzz_engine_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_engine_LDADD = $(PROXY_LIBS)
endif

noinst_PROGRAMS += tests/fuzz/entry
tests_fuzz_entry_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_entry_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/snapshot
tests_fuzz_snapshot_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_snapshot_LDADD = libmetacache.a $(PROTOCOL_LIBS)

noinst_PROGRAMS += tests/fuzz/segment
tests_fuzz_segment_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_segment_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/request
tests_fuzz_request_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_request_LDADD = $(PROXY_LIBS)
endif
