/* These limits say for how long a client may retransmit a call under the same XID. */
#ifndef PROXY_CORE_RETRANSMIT_H
#define PROXY_CORE_RETRANSMIT_H

#include "proxy/lib/clock.h"

/*
 * This applies once the reply has been written to a connection. If the connection breaks before the
 * reply is read, Linux reconnects within seconds. With the default `timeo`, it never waits longer
 * than 180 s to retransmit.
 */
#define RETRANSMIT_TIME (5 * MINUTE)

/*
 * This applies to a reply that was never delivered. With any `timeo`, Linux never waits longer than
 * 600 s.
 */
#define RETRANSMIT_TIME_UNDELIVERED (15 * MINUTE)

#endif
