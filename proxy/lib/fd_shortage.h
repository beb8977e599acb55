/*
 * Records when file descriptors last ran out, in this process or on the whole host. Callers use
 * that to tell a local shortage from a peer's failure, and to release descriptors that they can do
 * without. Any thread may call these functions.
 */
#ifndef PROXY_LIB_FD_SHORTAGE_H
#define PROXY_LIB_FD_SHORTAGE_H

#include <stdbool.h>
#include <stdint.h>

#define FD_SHORTAGE_MESSAGE                                                                        \
	"nfsplusd has run out of file descriptors; raise LimitNOFILE or fs.file-max"

/* Raises the soft limit, which connections to all links and nodes can exceed, to the hard one. */
void fd_shortage_raise_limit(void);

/* If `error` is EMFILE or ENFILE, records and logs that and returns true. Preserves errno. */
bool fd_shortage_check_errno(int error);

/* Returns true if descriptors have run out at or after `time`, which comes from clock_now(). */
bool fd_shortage_since(int64_t time);

/* Returns true if descriptors ran out in the last few seconds, so few should be opened. */
bool fd_shortage_is_recent(void);

#endif
