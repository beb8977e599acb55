noinst_PROGRAMS += tests/bench/loadgen
tests_bench_loadgen_SOURCES = \
	tests/bench/load/accelerator.c \
	tests/bench/load/accelerator.h \
	tests/bench/load/checkpoint.c \
	tests/bench/load/checkpoint.h \
	tests/bench/load/client.c \
	tests/bench/load/client.h \
	tests/bench/load/connection.c \
	tests/bench/load/connection.h \
	tests/bench/load/local_dataset.c \
	tests/bench/load/local_dataset.h \
	tests/bench/load/histogram.c \
	tests/bench/load/histogram.h \
	tests/bench/load/job.c \
	tests/bench/load/job.h \
	tests/bench/load/main.c \
	tests/bench/load/message.c \
	tests/bench/load/message.h \
	tests/bench/load/operand.h \
	tests/bench/load/options.c \
	tests/bench/load/options.h \
	tests/bench/load/pattern.c \
	tests/bench/load/pattern.h \
	tests/bench/load/report.c \
	tests/bench/load/report.h \
	tests/bench/load/work.c \
	tests/bench/load/work.h \
	tests/bench/load/work_files.c \
	tests/bench/load/work_list.c \
	tests/bench/load/work_make.c \
	tests/bench/load/work_metadata.c \
	tests/bench/load/work_read.c \
	tests/bench/load/work_scatter.c \
	tests/bench/load/work_train.c \
	tests/bench/load/work_write.c \
	tests/bench/load/xdr.h
tests_bench_loadgen_LDADD = $(LIBNFS_LIBS) $(JANSSON_LIBS) $(XXHASH_LIBS)

noinst_PROGRAMS += tests/bench/synthnas
tests_bench_synthnas_SOURCES = \
	tests/bench/load/connection.c \
	tests/bench/load/connection.h \
	tests/bench/load/operand.h \
	tests/bench/load/xdr.h \
	tests/bench/synth/answer.c \
	tests/bench/synth/answer.h \
	tests/bench/synth/batch.c \
	tests/bench/synth/batch.h \
	tests/bench/synth/main.c \
	tests/bench/synth/tree.c \
	tests/bench/synth/tree.h
tests_bench_synthnas_LDADD = $(XXHASH_LIBS)

noinst_PROGRAMS += tests/bench/delay
tests_bench_delay_SOURCES = \
	tests/bench/relay/main.c \
	tests/bench/load/connection.c \
	tests/bench/load/connection.h \
	tests/bench/load/operand.h \
	tests/bench/load/xdr.h
tests_bench_delay_LDADD =

noinst_PROGRAMS += tests/bench/clusternas
tests_bench_clusternas_SOURCES = \
	tests/bench/load/connection.c \
	tests/bench/load/connection.h \
	tests/bench/load/operand.h \
	tests/bench/load/options.h \
	tests/bench/load/xdr.h \
	tests/bench/synth/answer.c \
	tests/bench/synth/answer.h \
	tests/bench/synth/cluster.c \
	tests/bench/synth/tree.c \
	tests/bench/synth/tree.h
tests_bench_clusternas_LDADD = $(XXHASH_LIBS)

noinst_PROGRAMS += tests/bench/bareclient
tests_bench_bareclient_SOURCES = \
	tests/bench/bare/main.c \
	tests/bench/load/operand.h
tests_bench_bareclient_LDADD =

if HAVE_HIREDIS
noinst_PROGRAMS += tests/bench/tierhosts
tests_bench_tierhosts_SOURCES = \
	tests/bench/hosts/main.c \
	tests/bench/hosts/tier_host.c \
	tests/bench/hosts/tier_host.h \
	tests/bench/load/operand.h
tests_bench_tierhosts_LDADD = $(DAEMON_LIBS)
endif

noinst_PROGRAMS += tests/bench/workers
tests_bench_workers_SOURCES = \
	tests/bench/load/operand.h \
	tests/bench/threads/workers.c \
	tests/bench/threads/fake_nas_stage.c \
	tests/bench/threads/fake_nas_stage.h
tests_bench_workers_LDADD = $(DAEMON_LIBS)

if HAVE_HIREDIS
noinst_PROGRAMS += tests/bench/writers/writers
tests_bench_writers_writers_SOURCES = \
	tests/bench/load/operand.h \
	tests/bench/writers/main.c \
	tests/bench/writers/model_nas.c \
	tests/bench/writers/model_nas.h \
	tests/bench/writers/redis_load.c \
	tests/bench/writers/redis_load.h
tests_bench_writers_writers_LDADD = $(DAEMON_LIBS)
endif
