/*
 * Runs a function that may never return, such as stat() on a dead disk, in a child process with a
 * timeout. A thread would not do, because one that is stuck in the kernel keeps its process from
 * exiting. Only the main thread calls these functions, and only while it is the sole thread.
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

/*
 * Forks a child that calls function() on its own copy of `data`, and sends that copy back. Many
 * children may run at once.
 */
struct subprocess subprocess_start(void (*function)(void *data), void *data, size_t size);

/*
 * Waits for the child, and overwrites `data` with its result. After a timeout, it kills the child,
 * leaves `data` unchanged and returns false.
 */
bool subprocess_wait(const struct subprocess *child);

#endif
