/*
 * Measures how cache hits scale over threads when no socket is involved. Each thread has the
 * daemon's own cache stages, over caches that all threads share. It decodes a call, submits it, and
 * encodes the reply. A hit's data is passed by reference, as it is in the daemon until it is
 * written to the socket.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/blocks/blocks.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"
#include "proxy/router/routing_view.h"
#include "tests/bench/load/operand.h"
#include "tests/bench/threads/fake_nas_stage.h"

#define MEMORY (UINT64_C(512) << 20)
#define READ_SIZE 4096
#define CALLS 16384 /* distinct calls for each thread */
#define CALL_WORDS 32
#define CALLS_PER_CLOCK_CHECK 64
#define MAX_THREADS 64

/* The block cache accepts a file only after it has been unchanged for 2 s. */
#define SETTLE_MICROSECONDS 2100000

struct encoded_call {
	uint32_t words[CALL_WORDS];
	size_t count;
};

struct bench_worker {
	struct fake_nas_stage nas;
	struct event_base *base;
	struct mailbox *mailbox;
	struct stage *stages;
	struct encoded_call calls[CALLS];
	int64_t deadline;
	uint64_t submitted, completed;
};

static void
put_word(struct encoded_call *call, uint32_t word)
{
	call->words[call->count++] = htonl(word);
}

static void
encode_call(struct encoded_call *call, unsigned procedure, uint32_t file, uint32_t offset)
{
	/* The credential is root's, with no machine name, and the verifier is empty. */
	const uint32_t header[] = { 1, 0, 2, NFS_PROGRAM, 3, procedure, 1, 20,
				    0, 0, 0, 0,           0, 0,         0, NAS_HANDLE_SIZE };

	call->count = 0;
	for (size_t i = 0; i < sizeof(header) / sizeof(header[0]); i++)
		put_word(call, header[i]);
	for (size_t i = 0; i < NAS_HANDLE_SIZE / sizeof(uint32_t); i++)
		put_word(call, file);
	if (procedure == NFS3_READ) {
		put_word(call, 0);
		put_word(call, offset);
		put_word(call, READ_SIZE);
	}
}

static void
on_complete(struct request *request, void *context)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct bench_worker *worker = context;
	struct iovec tail;

	if (!request_succeeded(request))
		errx(EXIT_FAILURE, "a call failed");
	reply_encode(&request->reply, request->call.proc, 1, head, &tail);
	if (request->call.proc->id == NFS3_READ && tail.iov_len != READ_SIZE)
		errx(EXIT_FAILURE, "a READ of %d bytes brought %zu", READ_SIZE, tail.iov_len);
	worker->completed++;
	request_free(request);
}

static void
run_call(struct bench_worker *worker, const struct encoded_call *call)
{
	struct buffer *record = must(buffer_copy(call->words, call->count * sizeof(uint32_t)));
	struct request *request = NEW(struct request);
	struct rpc_header header;

	if (!rpc_call_parse(record, &header, &request->call.caller) ||
	    !call_decode(&request->call, &procs[header.procedure], record, header.size))
		errx(EXIT_FAILURE, "a call cannot be decoded");
	buffer_release(record);
	worker->submitted++;
	request_submit(request, worker->stages, on_complete, worker);
	while (worker->completed < worker->submitted) {
		event_base_loop(worker->base, EVLOOP_NONBLOCK);
		stages_tick(worker->stages, clock_now());
	}
}

static void
touch_files(struct bench_worker *worker, unsigned procedure, uint32_t step)
{
	struct encoded_call call;

	for (uint32_t file = 1; file <= NAS_FILES; file++) {
		for (uint32_t offset = 0; offset < NAS_FILE_SIZE; offset += step) {
			encode_call(&call, procedure, file, offset);
			run_call(worker, &call);
		}
	}
}

static void *
worker_main(void *argument)
{
	struct bench_worker *worker = argument;

	while (clock_now() < worker->deadline)
		for (unsigned i = 0; i < CALLS_PER_CLOCK_CHECK; i++)
			run_call(worker, &worker->calls[worker->submitted % CALLS]);
	return NULL;
}

/* Returns the hits per second of `count` threads together, which all use the same files. */
static double
measure(struct bench_worker **workers, unsigned count, unsigned procedure, int64_t duration)
{
	unsigned short seed[3] = { 0 };
	pthread_t threads[MAX_THREADS];
	uint64_t hits = 0;
	int64_t start;

	for (unsigned i = 0; i < count; i++)
		for (struct encoded_call *call = workers[i]->calls;
		     call < workers[i]->calls + CALLS; call++)
			encode_call(call, procedure, 1 + nrand48(seed) % NAS_FILES,
				    nrand48(seed) % (NAS_FILE_SIZE / READ_SIZE) * READ_SIZE);
	start = clock_now();
	for (unsigned i = 0; i < count; i++) {
		workers[i]->deadline = start + duration;
		workers[i]->submitted = workers[i]->completed = workers[i]->nas.calls = 0;
		threads[i] = thread_start("worker", worker_main, workers[i]);
	}
	for (unsigned i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		if (workers[i]->nas.calls > 0)
			errx(EXIT_FAILURE, "these were not all hits: calls went to the NAS");
		hits += workers[i]->completed;
	}
	return (double)hits / clock_seconds(clock_now() - start);
}

static void
compare(const char *name, struct bench_worker **workers, unsigned count, unsigned procedure,
	int64_t duration)
{
	/* A single thread is measured both before and after, so that drift cancels out. */
	double before = measure(workers, 1, procedure, duration / 2);
	double all = measure(workers, count, procedure, duration);
	double one = (before + measure(workers, 1, procedure, duration / 2)) / 2;

	printf("\"%s\": {\"one_per_s\": %.0f, \"all_per_s\": %.0f, \"ratio\": %.3f}", name, one,
	       all, all / one);
}

static struct config *
configure(const char *dir)
{
	struct config *config;
	char *text, *errors;

	if (asprintf(&text,
		     "[export /data]\nservers = 127.0.0.1\nread_only = yes\nttl = forever\n"
		     "dir_ttl = forever\n[proxy]\nstate_dir = %s\n",
		     dir) < 0)
		err(EXIT_FAILURE, "conf");
	if ((config = config_parse("workers", text, strlen(text), &errors)) == NULL)
		errx(EXIT_FAILURE, "%s", errors);
	free(text);
	return config;
}

static struct bench_worker *
new_worker(const struct export *export, struct meta *meta, struct blocks *blocks)
{
	static const struct routing_view routing;
	struct bench_worker *worker = NEW(struct bench_worker);
	struct stage *below;

	fake_nas_stage_init(&worker->nas);
	worker->base = must(event_base_new());
	worker->mailbox = mailbox_new(worker->base);
	below = meta_add_stage(meta, export, false, worker->mailbox, &worker->nas.stage);
	worker->stages = blocks_add_stage(blocks, export, worker->base, worker->mailbox,
					  (struct prefetcher){ 0 }, NULL, &routing, below);
	return worker;
}

int
main(int argc, char **argv)
{
	static struct bench_worker *workers[MAX_THREADS];
	static struct export export = { .id = 1 };
	static struct mem_budget budget;
	struct config *config;
	struct blocks *blocks;
	struct meta *meta;
	int64_t duration;
	unsigned count;

	if (argc != 4) {
		fputs("Usage: workers DIRECTORY THREADS MILLISECONDS\n"
		      "Serves cached GETATTRs and 4 KiB READs on one thread and on THREADS, for\n"
		      "MILLISECONDS each, and prints their rates as JSON. DIRECTORY must be "
		      "empty.\n",
		      stderr);
		return EXIT_USAGE;
	}
	count = operand_number(argv[2], MAX_THREADS);
	duration = (int64_t)operand_number(argv[3], 1000000) * MILLISECOND;
	config = configure(argv[1]);
	export.config = &config->exports[0];
	export.clock = must(nas_clock_new());
	mem_budget_init(&budget, config->buffers);
	blocks = must(blocks_open(config, &export, &budget, MEMORY));
	meta = meta_open(config, &export, MEMORY);
	blocks_attach(blocks, meta);
	workers[0] = new_worker(&export, meta, blocks);
	for (unsigned i = 1; i < count; i++)
		workers[i] = new_worker(&export, meta, blocks);

	touch_files(workers[0], NFS3_GETATTR, NAS_FILE_SIZE);
	usleep(SETTLE_MICROSECONDS);
	touch_files(workers[0], NFS3_READ, READ_SIZE);
	touch_files(workers[0], NFS3_READ, READ_SIZE);
	fputs("{", stdout);
	compare("read", workers, count, NFS3_READ, duration);
	fputs(", ", stdout);
	compare("getattr", workers, count, NFS3_GETATTR, duration);
	puts("}");
	return EXIT_SUCCESS;
}
