/* Ends a start that cannot have something that the daemon needs before it serves. Main thread. */
#ifndef PROXY_LIB_STARTUP_H
#define PROXY_LIB_STARTUP_H

/* Says that the action has failed with this errno, and exits with 1. */
_Noreturn void startup_fail(const char *action, int error);

#endif
