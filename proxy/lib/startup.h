/* Ends a daemon that lacks a thread or a descriptor to start. Only the main thread calls this. */
#ifndef PROXY_LIB_STARTUP_H
#define PROXY_LIB_STARTUP_H

/* Prints "cannot ACTION" with the text of the errno `error`, and exits with status 1. */
_Noreturn void startup_fail(const char *action, int error);

#endif
