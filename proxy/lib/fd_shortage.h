/* Whether file descriptors have run out lately, in this process or on this host. Any thread. */
#ifndef PROXY_LIB_FD_SHORTAGE_H
#define PROXY_LIB_FD_SHORTAGE_H

#include <stdbool.h>
#include <stdint.h>

#define FD_SHORTAGE_MESSAGE                                                                        \
	"nfsplusd has run out of file descriptors; raise LimitNOFILE or fs.file-max"

/* Takes the errno of a failed call. Returns true, and notes the time, if that was its cause. */
bool fd_shortage_check_errno(int error);

/* The time is one of clock_now(). */
bool fd_shortage_since(int64_t time);

/* Whether they ran out within the last few seconds, so that none should be taken without need. */
bool fd_shortage_is_recent(void);

#endif
