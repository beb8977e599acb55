/*
 * Has a child process do what may never return, such as stat() on a dead disk. A thread would not
 * do: one that is stuck in the kernel keeps its process from ending. The main thread.
 */
#ifndef PROXY_DOCTOR_SUBPROCESS_H
#define PROXY_DOCTOR_SUBPROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define SUBPROCESS_TIMEOUT_S 3

struct subprocess {
	pid_t pid;
	int fd;
	int64_t deadline;
	void *data;
	size_t size;
};

/* The child calls look() on its own copy of the facts. Many may be under way at once. */
struct subprocess subprocess_start(void (*function)(void *data), void *data, size_t size);

/* Takes over the child's facts, or returns false and leaves ours as they were. */
bool subprocess_wait(const struct subprocess *child);

#endif
