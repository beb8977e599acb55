/*
 * This bottom stage stands in for a NAS, and answers every call at once. A handle begins with its
 * file's number. Each stage belongs to one thread.
 */
#ifndef TESTS_BENCH_THREADS_FAKE_NAS_STAGE_H
#define TESTS_BENCH_THREADS_FAKE_NAS_STAGE_H

#include "proxy/core/request.h"

#define NAS_FILES 1000
#define NAS_FILE_SIZE (27 * 4096)
#define NAS_HANDLE_SIZE 32

struct fake_nas_stage {
	struct stage stage;
	uint64_t calls;
};

void fake_nas_stage_init(struct fake_nas_stage *nas);

#endif
