#include "proxy/link/conn_health.h"

#include <sys/param.h>

/* This matches the default timeo of Linux's NFS client over TCP. */
#define MIN_RETRANS_TIMEOUT MINUTE

/* Fewer consecutive TCP timeouts than this can come from ordinary packet loss. */
#define MAX_TCP_RETRANSMITS 3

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

bool
conn_health_shows_congestion(const struct tcp_stats *before, const struct tcp_stats *after,
			     int64_t link_timeout)
{
	bool long_queue = after->rtt >= link_timeout / 2;

	return (after->bytes_acked > before->bytes_acked &&
		(after->resent != before->resent || long_queue)) ||
	       (after->bytes_received > before->bytes_received &&
		(after->out_of_order != before->out_of_order || long_queue));
}

/* On a congested link, a stalled connection gets twice the time, and is not the link's fault. */
static enum conn_status
judge_stall(const struct conn_health_inputs *inputs, int64_t link_timeout, enum conn_status fault)
{
	if (inputs->link_is_congested)
		return inputs->rx_idle >= 2 * link_timeout ? CONN_DEAD : CONN_OK;
	return inputs->rx_idle >= link_timeout ? fault : CONN_OK;
}

enum conn_status
conn_health_check(const struct conn_health_inputs *inputs, int64_t link_timeout,
		  int64_t call_timeout)
{
	bool cannot_send = inputs->retransmits >= MAX_TCP_RETRANSMITS;
	bool cannot_receive = inputs->answered_elsewhere && inputs->ping_age >= link_timeout / 2;

	if (!inputs->connected)
		return judge_stall(inputs, link_timeout, CONN_CONNECT_TIMEOUT);
	/*
	 * Only time in which the link answered counts toward `call_timeout`. A NAS that was frozen
	 * still has the call, and would execute both copies.
	 */
	if (MIN(inputs->call_age, inputs->link_responsive_for) >= call_timeout ||
	    inputs->call_age >= MAX_RETRANS_TIMEOUT)
		return CONN_CALL_TIMEOUT;
	if (!inputs->link_is_healthy)
		return cannot_send && inputs->rx_idle >= 2 * link_timeout ? CONN_DEAD : CONN_OK;
	/*
	 * Replies that are lost on the way leave no trace at this end, and so look like a slow NAS.
	 * But if another link has answered the same call, the NAS is not slow and should answer a
	 * NULL call on this connection.
	 */
	if (inputs->rx_idle >= link_timeout && (cannot_send || cannot_receive))
		return judge_stall(inputs, link_timeout, CONN_BLOCKED);
	if (inputs->answered_elsewhere && inputs->ping_age == 0 &&
	    inputs->rx_idle >= link_timeout / 2)
		return CONN_NEEDS_PING;
	return CONN_OK;
}
