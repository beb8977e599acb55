/* Starting and ending threads. Any thread. */
#ifndef PROXY_LIB_THREAD_H
#define PROXY_LIB_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* The thread takes no signals. Returns 0 or an errno. */
int thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Exits the program on failure, so it is only for start-up. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* Gives a thread that may be stuck in a system call one second to end. */
bool thread_join_timeout(pthread_t thread);

#endif
