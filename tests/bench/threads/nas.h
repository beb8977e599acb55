/*
 * A lowest stage that stands for a NAS, and answers at once. A handle begins with its file's
 * number. One thread to a stage.
 */
#ifndef THREADS_NAS_H
#define THREADS_NAS_H

#include "proxy/base/request.h"

#define NAS_FILES 1000
#define NAS_FILE_SIZE (27 * 4096)
#define NAS_HANDLE_SIZE 32

struct nas {
	struct stage stage;
	uint64_t calls;
};

void nas_init(struct nas *nas);

#endif
