/* For how long a client may send a call again under the same XID. */
#ifndef PROXY_CORE_RETRANSMIT_H
#define PROXY_CORE_RETRANSMIT_H

#include "proxy/lib/clock.h"

/*
 * After its reply was written to a connection. If that connection breaks before the reply is read,
 * Linux connects again within seconds. With the default `timeo`, none of its waits exceeds 180 s.
 */
#define RETRANSMIT_TIME (5 * MINUTE)

/* After a reply that was never delivered. With any `timeo`, none of Linux's waits exceeds 600 s. */
#define RETRANSMIT_TIME_UNDELIVERED (15 * MINUTE)

#endif
