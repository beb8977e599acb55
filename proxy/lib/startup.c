#include "proxy/lib/startup.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/lib/log.h"

/* This bypasses the log, because the log's thread may be the one that failed to start. */
void
startup_fail(const char *action, int error)
{
	fprintf(stderr, "nfsplusd: error: cannot %s: %s\n", action, ERROR_TEXT(error));
	_exit(EXIT_FAILURE);
}
