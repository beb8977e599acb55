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

noinst_PROGRAMS += tests/fuzz/starttls
tests_fuzz_starttls_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_starttls_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/nlm
tests_fuzz_nlm_SOURCES = tests/fuzz/nlm.c tests/fuzz/desk.h
tests_fuzz_nlm_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_nlm_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/holdings
tests_fuzz_holdings_SOURCES = tests/fuzz/holdings.c tests/fuzz/desk.h
tests_fuzz_holdings_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_holdings_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_at
tests_fuzz_holdings_LDADD = $(PROXY_LIBS)

noinst_PROGRAMS += tests/fuzz/portmap
tests_fuzz_portmap_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_portmap_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=clnt_vc_create,--wrap=portmap_set,--wrap=portmap_unset
tests_fuzz_portmap_LDADD = $(PROXY_LIBS)
endif
