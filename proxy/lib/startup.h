/*
 * Ends the daemon when it cannot get a thread or a descriptor that it needs in order to start. Only
 * the main thread may call this.
 */
#ifndef PROXY_LIB_STARTUP_H
#define PROXY_LIB_STARTUP_H

/* Prints "cannot ACTION" with the text of the errno `error`, and exits with status 1. */
_Noreturn void startup_fail(const char *action, int error);

#endif
