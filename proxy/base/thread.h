/* Starting and ending threads. Main thread. */
#ifndef PROXY_BASE_THREAD_H
#define PROXY_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* The thread takes no signals. Exits the program on failure. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* Gives a thread that may be stuck in a system call one second to end. */
bool thread_join_briefly(pthread_t thread);

#endif
