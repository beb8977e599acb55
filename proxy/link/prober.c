#include "proxy/link/prober.h"

#include <sys/param.h>

#include "nfs/rpc.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* A NAS that closes our connections gets a new one at once, but no more often than this. */
#define MIN_RECONNECT_INTERVAL (250 * MILLISECOND)

/* A probe has met no queue if it took at most this long, plus twice the shortest round trip. */
#define FAST_PROBE_MARGIN (250 * MICROSECOND)

void
prober_disconnect(struct prober *prober, int64_t now)
{
	if (prober->step == PROBER_IDLE)
		return;
	prober->step = PROBER_IDLE;
	probe_conn_close(&prober->pconn);
	prober->rtt = 0;
	prober->retry_at = now + probe_conn_back_off(&prober->backoff);
}

void
prober_reset_backoff(struct prober *prober)
{
	prober->backoff = prober->pconn.reply_timeout = 0;
}

void
prober_skip_backoff(struct prober *prober)
{
	prober->retry_at = 0;
}

static void
connect_to_nfs(struct prober *prober)
{
	prober->step = PROBER_CONNECTING;
	if (probe_conn_open(&prober->pconn, prober->endpoints,
			    address_port(&prober->endpoints.server), &prober->tls))
		probe_conn_send(&prober->pconn, NFS3_NULL);
}

static void
on_failure(struct probe_conn *pconn, enum probe_result result, const char *reason)
{
	struct prober *prober = CONTAINER_OF(pconn, struct prober, pconn);
	union address *server = &prober->endpoints.server;
	int64_t now = clock_now();

	/*
	 * Existing mounts need only NFS, so go on without rpcbind if it has named the port before.
	 * If it hangs and never has, guess. That is safe, because each export's identity is still
	 * checked.
	 */
	if (prober->step == PROBER_GETPORT &&
	    (address_port(server) != 0 || result == PROBE_UNANSWERED)) {
		if (address_port(server) == 0)
			address_set_port(server, DEFAULT_NFS_PORT);
		prober->rpcbind_hangs = result == PROBE_UNANSWERED;
		connect_to_nfs(prober);
		return;
	}
	if (prober->step != PROBER_PROBING && (result == PROBE_CLOSED || result == PROBE_LOST))
		result = PROBE_FAILED;
	prober_disconnect(prober, now);
	if (result == PROBE_CLOSED) {
		prober_reset_backoff(prober);
		prober->retry_at = prober->connected_at + MIN_RECONNECT_INTERVAL;
	}
	prober->on_result(prober, result, reason);
}

static void
handle_getport_reply(struct prober *prober, const struct reply *reply)
{
	struct errmsg errmsg;
	uint16_t port = probe_conn_port(&prober->pconn, reply, &errmsg);

	if (port == 0) {
		on_failure(&prober->pconn, PROBE_FAILED, errmsg.text);
		return;
	}
	address_set_port(&prober->endpoints.server, port);
	connect_to_nfs(prober);
}

static void
handle_probe_reply(struct prober *prober, int64_t sent_at)
{
	int64_t now = clock_now(), elapsed = MAX(now - sent_at, 1);

	prober->answered_at = now;
	prober->last_sent_at = sent_at;
	if (prober->step == PROBER_PROBING) {
		prober->rtt += (elapsed - prober->rtt) / 4;
		prober->min_rtt = MIN(elapsed, prober->min_rtt + prober->min_rtt / 256);
		prober->base_rtt = MIN(elapsed, prober->base_rtt);
		prober->probes++;
		prober->fast_probes += elapsed <= 2 * prober->base_rtt + FAST_PROBE_MARGIN;
		if (prober->continuous)
			probe_conn_send(&prober->pconn, NFS3_NULL);
		return;
	}
	prober->rtt = prober->min_rtt = prober->base_rtt = elapsed;
	prober->local = nas_conn_endpoints(prober->pconn.conn)->local;
	address_set_port(&prober->local, 0);
	prober->connected_at = now;
	prober->step = PROBER_PROBING;
	prober->on_result(prober, PROBE_OK, "");
}

/* An authentication error shows that the link works. The export checks find out what it means. */
static void
on_reply(struct probe_conn *pconn, struct reply *reply, int64_t sent_at)
{
	struct prober *prober = CONTAINER_OF(pconn, struct prober, pconn);
	bool auth_error = reply->rpc.result == RPC_RESULT_AUTH_ERROR;
	struct errmsg errmsg;

	if (prober->step == PROBER_GETPORT) {
		handle_getport_reply(prober, reply);
	} else if (reply->rpc.result == RPC_RESULT_SUCCESS || auth_error) {
		prober->auth_error |= auth_error;
		handle_probe_reply(prober, sent_at);
	} else {
		on_failure(pconn, PROBE_FAILED,
			   probe_conn_describe_error(pconn->call.proc, reply, &errmsg));
	}
}

void
prober_init(struct prober *prober, struct event_base *base, const struct endpoints *endpoints,
	    uint16_t port)
{
	*prober = (struct prober){
		.endpoints = *endpoints,
		.port_is_fixed = port != 0,
		.pconn = { .base = base, .on_reply = on_reply, .on_failure = on_failure },
	};
	address_set_port(&prober->endpoints.server, port);
}

void
prober_restart_tls(struct prober *prober)
{
	if (prober->step >= PROBER_CONNECTING)
		connect_to_nfs(prober);
	else
		prober_skip_backoff(prober);
}

void
prober_tick(struct prober *prober, int64_t now)
{
	if (prober->step == PROBER_IDLE && now >= prober->retry_at) {
		prober->rpcbind_hangs = false;
		prober->step = PROBER_GETPORT;
		if (prober->port_is_fixed)
			connect_to_nfs(prober);
		else
			probe_conn_ask_port(&prober->pconn, prober->endpoints, NFS_PROGRAM);
	} else if (prober->step != PROBER_PROBING) {
		probe_conn_check_deadline(&prober->pconn, prober->timeout, now);
	}
}

void
prober_probe(struct prober *prober, int64_t interval, int64_t now)
{
	if (prober->step == PROBER_PROBING && prober->pconn.sent_at == 0 &&
	    now - prober->answered_at >= interval)
		probe_conn_send(&prober->pconn, NFS3_NULL);
}

void
prober_get_inputs(const struct prober *prober, struct health_inputs *inputs, int64_t now)
{
	int64_t sent_at = prober->pconn.sent_at;
	struct tcp_stats tcp;

	inputs->probe_time = MAX(prober->rtt, sent_at != 0 ? now - sent_at : 0);
	inputs->probes = prober->probes;
	inputs->fast_probes = prober->fast_probes;
	if (prober->step != PROBER_PROBING)
		return;
	tcp = nas_conn_tcp_stats(prober->pconn.conn);
	inputs->tcp_rtt = tcp.rtt;
	if (sent_at == 0)
		return;
	inputs->silence = MAX(now - MAX(sent_at, inputs->data_rx_at), 0);
	inputs->unacknowledged = tcp.unacknowledged;
}
