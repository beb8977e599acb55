/*
 * Starts and joins threads. New threads block all signals, which leaves those to the main thread.
 * Any thread may call these functions.
 */
#ifndef PROXY_LIB_THREAD_H
#define PROXY_LIB_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Returns 0 or an errno. */
int thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Exits the program on failure, so call it only at startup. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* Waits up to a second for a thread that may be stuck, and then detaches it and returns false. */
bool thread_join_timeout(pthread_t thread);

#endif
