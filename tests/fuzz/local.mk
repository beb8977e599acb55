EXTRA_DIST += tests/fuzz/corpus

if FUZZERS
noinst_PROGRAMS += tests/fuzz/fuzz_config
tests_fuzz_fuzz_config_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_config_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=getpwnam_r,--wrap=getgrnam_r

noinst_PROGRAMS += tests/fuzz/fuzz_inval_batch
tests_fuzz_fuzz_inval_batch_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_meta_record
tests_fuzz_fuzz_meta_record_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_call
tests_fuzz_fuzz_call_SOURCES = tests/fuzz/fuzz_call.c tests/fuzz/fuzz_message.h
tests_fuzz_fuzz_call_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_reply
tests_fuzz_fuzz_reply_SOURCES = tests/fuzz/fuzz_reply.c tests/fuzz/fuzz_message.h
tests_fuzz_fuzz_reply_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

if HAVE_HIREDIS
noinst_PROGRAMS += tests/fuzz/fuzz_resp
tests_fuzz_fuzz_resp_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
endif

noinst_PROGRAMS += tests/fuzz/fuzz_memcached
tests_fuzz_fuzz_memcached_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_export_record
tests_fuzz_fuzz_export_record_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_snapshot
tests_fuzz_fuzz_snapshot_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_segment
tests_fuzz_fuzz_segment_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_task_request
tests_fuzz_fuzz_task_request_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_starttls
tests_fuzz_fuzz_starttls_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_nlm
tests_fuzz_fuzz_nlm_SOURCES = tests/fuzz/fuzz_nlm.c tests/fuzz/lock_fixture.h
tests_fuzz_fuzz_nlm_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer

noinst_PROGRAMS += tests/fuzz/fuzz_lock_log
tests_fuzz_fuzz_lock_log_SOURCES = tests/fuzz/fuzz_lock_log.c tests/fuzz/checked_log.h \
	tests/fuzz/lock_fixture.h
tests_fuzz_fuzz_lock_log_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_lock_log_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_at

noinst_PROGRAMS += tests/fuzz/fuzz_portmap
tests_fuzz_fuzz_portmap_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_portmap_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=clnt_vc_create,--wrap=portmap_set,--wrap=portmap_unset

noinst_PROGRAMS += tests/fuzz/fuzz_state_file
tests_fuzz_fuzz_state_file_SOURCES = tests/fuzz/fuzz_state_file.c tests/fuzz/checked_log.h
tests_fuzz_fuzz_state_file_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_state_file_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_at,--wrap=workqueue_add

noinst_PROGRAMS += tests/fuzz/fuzz_shm_file
tests_fuzz_fuzz_shm_file_SOURCES = tests/fuzz/fuzz_shm_file.c tests/fuzz/checked_log.h
tests_fuzz_fuzz_shm_file_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_shm_file_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_at

noinst_PROGRAMS += tests/fuzz/fuzz_host_file
tests_fuzz_fuzz_host_file_SOURCES = tests/fuzz/fuzz_host_file.c tests/fuzz/checked_log.h \
	tests/fuzz/fake_files.c tests/fuzz/fake_files.h
tests_fuzz_fuzz_host_file_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_host_file_LDADD = libinit.a libdoctor.a libcli.a $(DAEMON_LIBS)
tests_fuzz_fuzz_host_file_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=log_at,--wrap=summary_add_message_about \
	-Wl,--wrap=fopen,--wrap=stat,--wrap=lstat,--wrap=access,--wrap=opendir \
	-Wl,--wrap=readlink,--wrap=realpath,--wrap=glob,--wrap=globfree \
	-Wl,--wrap=fopen64,--wrap=stat64,--wrap=lstat64,--wrap=glob64,--wrap=globfree64
endif
