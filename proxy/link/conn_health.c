#include "proxy/link/conn_health.h"

#include <sys/param.h>

/* As long as Linux's client waits to send a call again. */
#define MIN_RETRANS_TIMEOUT MINUTE

int64_t
conn_health_timeout(const struct retrans_timeout *timeout, int64_t sent_at, int64_t now)
{
	if (now - timeout->doubled_at >= 2 * timeout->after)
		return MIN_RETRANS_TIMEOUT;
	return sent_at < timeout->doubled_at ? timeout->before : timeout->after;
}

void
conn_health_double_timeout(struct retrans_timeout *timeout, int64_t sent_at, int64_t now)
{
	int64_t current = conn_health_timeout(timeout, sent_at, now);

	if (sent_at < timeout->doubled_at)
		return;
	*timeout = (struct retrans_timeout){ now, current, MIN(2 * current, MAX_RETRANS_TIMEOUT) };
}
