#include "tests/sim/sim_network.h"

#include <stdlib.h>

#include "proxy/fence/fences.h"
#include "proxy/lib/memory.h"
#include "proxy/link/meter.h"
#include "proxy/link/nas_conn.h"
#include "tests/sim/sim_nas.h"

#define INITIAL_RTO (200 * MILLISECOND)
#define MAX_DELAY (30 * SECOND)
#define HIGHEST_PORT 1023

/* One call on its way to a node and back. */
struct sim_rpc {
	TAILQ_ENTRY(sim_rpc) entry;
	struct rpc_task *task;
	enum {
		RPC_OUTBOUND,
		RPC_AT_NODE,
		RPC_EXECUTED,
		RPC_INBOUND,
		RPC_REPLY_DROPPED,
	} phase;
	int64_t since;
	bool delays_reply; /* a slow node executes the call at once, and delays only the reply */
	int64_t delay;     /* applies only while the node is slow */
	bool acknowledged;
	unsigned node;

	/* These fields are used once the connection is closed, and the call is an orphan. */
	unsigned wire;
	uint16_t port;
	int64_t work_left; /* the work that is ahead of it in the node's queue */
	int64_t arrives_at, expires_at;

	struct sim_nas_op op;
	struct reply reply;
};

TAILQ_HEAD(sim_rpc_queue, sim_rpc);

struct sim_conn {
	TAILQ_ENTRY(sim_conn) entry;
	struct nas_conn_owner owner;
	unsigned wire;
	struct endpoints endpoints;
	struct sim_rpc_queue rpcs;
	unsigned task_count;
	int64_t active_at;
	int64_t unacknowledged_since; /* 0 if TCP has acknowledged everything */
	bool connected, broken, closed, retired, has_worked;
};

struct sim_wire wires[MAX_LINKS];
struct sim_traffic traffic;

static int64_t min_delay, max_delay;
static TAILQ_HEAD(, sim_conn) conns = TAILQ_HEAD_INITIALIZER(conns);
static struct sim_rpc_queue orphans = TAILQ_HEAD_INITIALIZER(orphans);
static struct sim_rpc_queue late_packets = TAILQ_HEAD_INITIALIZER(late_packets);
static struct sim_rpc_queue delivered = TAILQ_HEAD_INITIALIZER(delivered);

/* The daemon never looks inside a struct nas_conn, so it is given a struct sim_conn instead. */
static struct nas_conn *
handle_of(struct sim_conn *conn)
{
	return (struct nas_conn *)conn;
}

static struct sim_conn *
conn_of(const struct nas_conn *handle)
{
	return (struct sim_conn *)handle;
}

union address
sim_network_address(unsigned wire)
{
	return (union address){ .v4 = { .sin_family = AF_INET,
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK + wire) } };
}

static bool
wire_has(unsigned wire, enum wire_condition condition)
{
	return clock_now() < wires[wire].condition_until[condition];
}

static bool
conn_has(const struct sim_conn *conn, enum wire_condition condition)
{
	return wire_has(conn->wire, condition);
}

static bool
is_cut(const struct sim_conn *conn)
{
	return conn_has(conn, WIRE_CUT) || conn_has(conn, WIRE_PAUSED);
}

static uint16_t
port_of(const struct sim_conn *conn)
{
	return address_port(&conn->endpoints.local);
}

static bool
is_probe(const struct sim_rpc *rpc)
{
	unsigned proc = rpc->op.proc->id;

	return proc == NFS3_NULL || proc == NFS3_GETATTR || proc == PROC_MNT;
}

static void
enter_phase(struct sim_rpc *rpc, unsigned phase)
{
	rpc->phase = phase;
	rpc->since = clock_now();
}

static void
free_rpc(struct sim_rpc *rpc)
{
	reply_clear(&rpc->reply);
	free(rpc);
}

static void
free_rpcs(struct sim_rpc_queue *queue)
{
	struct sim_rpc *rpc, *next;

	for (rpc = TAILQ_FIRST(queue); rpc != NULL; rpc = next) {
		next = TAILQ_NEXT(rpc, entry);
		free_rpc(rpc);
	}
	TAILQ_INIT(queue);
}

static void
execute(struct sim_rpc *rpc)
{
	const struct sim_nas_op *op = &rpc->op;

	sim_nas_execute(rpc->node, op, &rpc->reply);
	if (!is_probe(rpc))
		sim_trace("  node %u: %s of %u.%u or %c, version %u: %d", rpc->node, op->proc->name,
			  op->object, op->block, FIRST_NAME + op->name, op->version,
			  reply_status(&rpc->reply));
}

static bool
is_port_taken(unsigned wire, uint16_t port)
{
	const struct sim_conn *conn;

	TAILQ_FOREACH(conn, &conns, entry)
		if (!conn->closed && conn->wire == wire && port_of(conn) == port)
			return true;
	return false;
}

/* Chooses at random, because on a real host a port is seldom reused unless it is requested. */
static uint16_t
choose_port(unsigned wire, uint16_t wanted)
{
	uint16_t port = wanted;

	while (port == 0 || is_port_taken(wire, port))
		port = (uint16_t)(HIGHEST_PORT - random_below(300));
	return port;
}

struct nas_conn *
nas_conn_open(struct event_base *base, const struct endpoints *endpoints,
	      struct nas_conn_owner owner, struct errmsg *errmsg)
{
	struct sim_conn *conn = NEW(struct sim_conn);

	(void)base, (void)errmsg;
	conn->owner = owner;
	conn->wire = ntohl(endpoints->server.v4.sin_addr.s_addr) - INADDR_LOOPBACK;
	conn->endpoints = (struct endpoints){ sim_network_address(0), endpoints->server };
	address_set_port(&conn->endpoints.local,
			 choose_port(conn->wire, address_port(&endpoints->local)));
	TAILQ_INIT(&conn->rpcs);
	TAILQ_INSERT_TAIL(&conns, conn, entry);
	return handle_of(conn);
}

static void
queue_orphan(struct sim_rpc *rpc)
{
	rpc->work_left = one_in(4) ? QUEUE_TIME : random_span(0, QUEUE_TIME);
	TAILQ_INSERT_TAIL(&orphans, rpc, entry);
}

/*
 * A mutation can outlive its connection: in the node's queue for as long as the node stalls, or on
 * a paused wire. If TCP never acknowledged it, it expires after two minutes. Surviving longer would
 * take both a faulty wire and a stalled node, which is a documented limit.
 */
static void
orphan_rpc(const struct sim_conn *conn, struct sim_rpc *rpc)
{
	bool survives = proc_mutates(rpc->op.proc) && !one_in(4);

	rpc->wire = conn->wire;
	rpc->port = port_of(conn);
	rpc->expires_at = rpc->acknowledged ? INT64_MAX : clock_now() + MAX_SEGMENT_LIFETIME;
	if (survives && rpc->phase == RPC_AT_NODE) {
		queue_orphan(rpc);
	} else if (survives && rpc->phase == RPC_OUTBOUND && conn->connected &&
		   conn_has(conn, WIRE_PAUSED)) {
		rpc->arrives_at = clock_now() +
				  random_span(0, one_in(2) ? 10 * SECOND : MAX_SEGMENT_LIFETIME);
		TAILQ_INSERT_TAIL(&late_packets, rpc, entry);
	} else {
		free_rpc(rpc);
	}
}

void
nas_conn_close(struct nas_conn *conn)
{
	struct sim_conn *sim = conn_of(conn);
	struct sim_rpc *rpc, *next = TAILQ_FIRST(&sim->rpcs);

	sim->closed = true;
	TAILQ_INIT(&sim->rpcs);
	while ((rpc = next) != NULL) {
		struct rpc_task *task = rpc->task;

		next = TAILQ_NEXT(rpc, entry);
		traffic.abandoned += !is_probe(rpc) && task->call != NULL;
		task->tcp_acked = rpc->acknowledged;
		orphan_rpc(sim, rpc);
		task->done(task, sim->connected ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT, NULL);
	}
}

void
nas_conn_abort(struct nas_conn *conn, const char *reason)
{
	struct sim_conn *sim = conn_of(conn);

	if (!sim->retired)
		sim->owner.on_error(sim->owner.context, conn, reason);
	nas_conn_close(conn);
}

void
nas_conn_abandon_sent(struct nas_conn *conn)
{
	struct sim_conn *sim = conn_of(conn);
	struct sim_rpc *rpc = TAILQ_FIRST(&sim->rpcs), *next;

	for (unsigned left = sim->task_count; left > 0; left--, rpc = next) {
		struct rpc_task *task = rpc->task;

		next = TAILQ_NEXT(rpc, entry);
		task->sent_at = clock_now();
		traffic.abandoned += !is_probe(rpc) && task->call != NULL;
		if (task->abandon == NULL) {
			TAILQ_REMOVE(&sim->rpcs, rpc, entry);
			sim->task_count--;
			free_rpc(rpc);
			task->done(task, OUTCOME_UNKNOWN, NULL);
		} else if (!task->abandoned) {
			task->abandoned = true;
			task->abandon(task);
		}
	}
}

static bool
has_mutation(const struct sim_conn *conn, bool include_abandoned)
{
	const struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry)
		if (rpc->task->abandon != NULL && (include_abandoned || !rpc->task->abandoned))
			return true;
	return false;
}

bool
nas_conn_has_partial_reply(const struct nas_conn *conn)
{
	(void)conn;
	return false;
}

bool
nas_conn_has_mutation(const struct nas_conn *conn)
{
	return has_mutation(conn_of(conn), false);
}

void
nas_conn_retire(struct nas_conn *conn)
{
	struct sim_conn *sim = conn_of(conn);

	sim->retired = sim->connected && has_mutation(sim, true);
	if (sim->retired)
		nas_conn_abandon_sent(conn);
	else
		nas_conn_close(conn);
}

bool
nas_conn_retired(const struct nas_conn *conn)
{
	return conn_of(conn)->retired;
}

static bool
is_in_flight(const struct call *call)
{
	const struct sim_conn *conn;
	const struct sim_rpc *rpc;

	TAILQ_FOREACH(conn, &conns, entry)
		TAILQ_FOREACH(rpc, &conn->rpcs, entry)
			if (rpc->task->call == call)
				return true;
	return false;
}

void
nas_conn_send(struct nas_conn *conn, struct rpc_task *task)
{
	struct sim_conn *sim = conn_of(conn);
	struct sim_rpc *rpc = NEW(struct sim_rpc);

	assert(!sim->closed && !sim->retired);
	rpc->task = task;
	rpc->op = sim_nas_op_of(task->call);
	enter_phase(rpc, RPC_OUTBOUND);
	if (!is_probe(rpc))
		*(is_in_flight(task->call) ? &traffic.hedged_bytes : &traffic.bytes) +=
			meter_call_cost(task->call).bytes;
	task->bad_reply = task->abandoned = false;
	task->sent_at = clock_now();
	if (sim->task_count++ == 0)
		sim->active_at = clock_now();
	if (sim->unacknowledged_since == 0)
		sim->unacknowledged_since = clock_now();
	TAILQ_INSERT_TAIL(&sim->rpcs, rpc, entry);
}

bool
nas_conn_connected(const struct nas_conn *conn)
{
	return conn_of(conn)->connected;
}

void
nas_conn_enable_tls(struct nas_conn *conn, const struct tls_peer *peer)
{
	(void)conn, (void)peer;
	abort(); /* the simulation has no TLS */
}

bool
nas_conn_in_handshake(const struct nas_conn *conn)
{
	(void)conn;
	return false;
}

enum nas_conn_failure
nas_conn_failure(const struct nas_conn *conn)
{
	return conn_of(conn)->broken ? NAS_CONN_CLOSED : NAS_CONN_BROKEN;
}

bool
nas_conn_has_worked(const struct nas_conn *conn)
{
	return conn_of(conn)->has_worked;
}

unsigned
nas_conn_task_count(const struct nas_conn *conn)
{
	return conn_of(conn)->task_count;
}

bool
nas_conn_has_cancelled_call(const struct nas_conn *conn)
{
	const struct sim_conn *sim = conn_of(conn);
	const struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &sim->rpcs, entry)
		if (rpc->task->call == NULL && !rpc->task->abandoned)
			return sim->connected;
	return false;
}

int64_t
nas_conn_waiting_since(const struct nas_conn *conn)
{
	const struct sim_conn *sim = conn_of(conn);
	const struct sim_rpc *oldest = TAILQ_FIRST(&sim->rpcs);

	return sim->connected && oldest != NULL ? oldest->task->sent_at : 0;
}

int64_t
nas_conn_active_at(const struct nas_conn *conn)
{
	return conn_of(conn)->active_at;
}

struct tcp_stats
nas_conn_tcp_stats(const struct nas_conn *conn)
{
	const struct sim_conn *sim = conn_of(conn);
	struct tcp_stats stats = { .unacknowledged = sim->unacknowledged_since != 0, .rtt = STEP };

	if (stats.unacknowledged)
		for (int64_t waits = (clock_now() - sim->unacknowledged_since) / INITIAL_RTO + 1;
		     waits > 1; waits /= 2)
			stats.retransmits++;
	return stats;
}

const struct endpoints *
nas_conn_endpoints(const struct nas_conn *conn)
{
	return &conn_of(conn)->endpoints;
}

static bool
can_pass(const struct sim_conn *conn, const struct sim_rpc *rpc, unsigned bulky_proc)
{
	return !is_cut(conn) &&
	       !(rpc->op.proc->id == bulky_proc && conn_has(conn, WIRE_SMALL_ONLY));
}

static int64_t
random_delay(void)
{
	if (max_delay != 0)
		return random_span(min_delay, max_delay);
	return random_span(0, one_in(4) ? MAX_DELAY : 2 * LINK_TIMEOUT);
}

static void
transmit_calls(struct sim_conn *conn)
{
	struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry) {
		if (rpc->phase != RPC_OUTBOUND)
			continue;
		if (!can_pass(conn, rpc, NFS3_WRITE))
			return;
		enter_phase(rpc, RPC_AT_NODE);
		rpc->node = wires[conn->wire].node;
		rpc->delay = random_delay();
		rpc->delays_reply = one_in(2);
	}
	if (!conn_has(conn, WIRE_ONE_WAY))
		conn->unacknowledged_since = 0;
}

static void
transmit_acks(struct sim_conn *conn)
{
	struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry)
		rpc->acknowledged |= rpc->phase != RPC_OUTBOUND;
}

static bool
is_delayed(unsigned wire, const struct sim_rpc *rpc)
{
	bool slow =
		wire_has(wire, WIRE_SLOW) || (wire_has(wire, WIRE_SLOW_DISKS) && !is_probe(rpc));

	return slow && clock_now() < rpc->since + rpc->delay;
}

/* Slow disks keep their order, so a COMMIT or a listing waits for the orphans ahead of it. */
static bool
is_behind_orphan(const struct sim_conn *conn, const struct sim_rpc *rpc)
{
	const struct sim_rpc *orphan;

	TAILQ_FOREACH(orphan, &orphans, entry)
		if ((orphan->wire == conn->wire ||
		     (wires[orphan->wire].joined && wires[conn->wire].joined)) &&
		    is_delayed(orphan->wire, orphan) &&
		    (rpc->op.proc->id == NFS3_COMMIT || proc_is_readdir(rpc->op.proc)))
			return true;
	return false;
}

static bool
is_held(const struct sim_conn *conn, const struct sim_rpc *rpc)
{
	/* The random term makes even a fast node finish calls out of order. */
	return conn_has(conn, WIRE_SILENT) || (!rpc->delays_reply && is_delayed(conn->wire, rpc)) ||
	       is_behind_orphan(conn, rpc) || (clock_now() < rpc->since + 2 * STEP && one_in(4));
}

static void
process_rpc(struct sim_conn *conn, struct sim_rpc *rpc)
{
	bool may_reset = proc_mutates(rpc->op.proc) && conn_has(conn, WIRE_RESETS_ON_MUTATION);

	conn->broken |= may_reset && one_in(2);
	if (conn->broken && one_in(2))
		return;
	if (conn_has(conn, WIRE_JUKEBOX) && !is_probe(rpc))
		reply_set_status(&rpc->reply, NFS3ERR_JUKEBOX);
	else
		execute(rpc);
	rpc->phase =
		conn_has(conn, WIRE_DROPS_REPLIES) && one_in(50) ? RPC_REPLY_DROPPED : RPC_EXECUTED;
}

static void
process_rpcs(struct sim_conn *conn)
{
	struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry) {
		if (rpc->phase == RPC_AT_NODE && !is_held(conn, rpc))
			process_rpc(conn, rpc);
		if (rpc->phase == RPC_EXECUTED && !is_delayed(conn->wire, rpc))
			enter_phase(rpc, RPC_INBOUND);
	}
}

static struct sim_rpc *
next_reply(const struct sim_conn *conn)
{
	struct sim_rpc *rpc, *first = NULL;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry)
		if (rpc->phase == RPC_INBOUND && (first == NULL || rpc->since < first->since))
			first = rpc;
	return first;
}

static void
deliver(struct sim_conn *conn, struct sim_rpc *rpc, const struct reply *source)
{
	struct rpc_task *task = rpc->task;
	struct reply reply = *source;

	TAILQ_REMOVE(&conn->rpcs, rpc, entry);
	conn->task_count--;
	conn->has_worked = true;
	*conn->owner.last_rx_at = conn->active_at = clock_now();
	traffic.answered[conn->wire] += !is_probe(rpc);
	TAILQ_INSERT_TAIL(&delivered, rpc, entry);
	if (task->call != NULL)
		buffer_hold(reply.record);
	task->done(task, OUTCOME_REPLIED, task->call != NULL ? &reply : NULL);
}

static struct sim_rpc *
find_xid(const struct sim_conn *conn, uint32_t xid)
{
	struct sim_rpc *rpc;

	TAILQ_FOREACH(rpc, &conn->rpcs, entry)
		if (rpc->task->xid == xid)
			break;
	return rpc;
}

/*
 * A reply also answers a retry with the same XID on the same connection. The other copy is then not
 * executed, as a real NAS's duplicate request cache would ensure.
 */
static void
transmit_replies(struct sim_conn *conn)
{
	struct sim_rpc *rpc, *copy;

	while ((rpc = next_reply(conn)) != NULL && can_pass(conn, rpc, NFS3_READ)) {
		uint32_t xid = rpc->task->xid;
		bool more = true;

		while (more && (copy = find_xid(conn, xid)) != NULL) {
			more = copy->task->abandoned;
			deliver(conn, copy, &rpc->reply);
		}
	}
}

/* A new connection from the same port makes the node discard the old connection's late packets. */
static void
finish_connecting(struct sim_conn *conn)
{
	struct sim_rpc *packet, *next;

	conn->connected = true;
	for (packet = TAILQ_FIRST(&late_packets); packet != NULL; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (packet->wire == conn->wire && packet->port == port_of(conn)) {
			TAILQ_REMOVE(&late_packets, packet, entry);
			free_rpc(packet);
		}
	}
}

static void
step_conn(struct sim_conn *conn)
{
	bool can_receive = !is_cut(conn) && !conn_has(conn, WIRE_ONE_WAY);

	/* The daemon sees a reset only if the wire lets packets through. */
	if (conn->broken || conn_has(conn, WIRE_REFUSING)) {
		conn->broken = true;
		if (can_receive)
			nas_conn_abort(handle_of(conn), "connection reset");
		return;
	}
	if (can_receive && !conn->connected)
		finish_connecting(conn);
	if (can_receive) {
		transmit_acks(conn);
		transmit_replies(conn);
	}
	if (conn->retired && !conn->closed && conn->task_count == 0)
		nas_conn_close(handle_of(conn));
	if (conn->connected && !conn->closed && conn->task_count > 0) {
		transmit_calls(conn);
		process_rpcs(conn);
	}
}

static void
deliver_late_packets(void)
{
	struct sim_rpc *packet, *next;

	for (packet = TAILQ_FIRST(&late_packets); packet != NULL; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (clock_now() < packet->arrives_at)
			continue;
		TAILQ_REMOVE(&late_packets, packet, entry);
		packet->node = wires[packet->wire].node;
		queue_orphan(packet);
	}
}

/* A node with two joined wires is stalled only if it is silent on both. */
static bool
is_stalled(unsigned wire)
{
	if (wires[wire].joined)
		return wire_has(0, WIRE_SILENT) && wire_has(1, WIRE_SILENT);
	return wire_has(wire, WIRE_SILENT);
}

static void
execute_orphans(void)
{
	struct sim_rpc *rpc, *next;

	for (rpc = TAILQ_FIRST(&orphans); rpc != NULL; rpc = next) {
		bool expired = clock_now() >= rpc->expires_at;

		next = TAILQ_NEXT(rpc, entry);
		if (!is_stalled(rpc->wire))
			rpc->work_left -= STEP;
		if (!expired && (rpc->work_left > 0 || is_delayed(rpc->wire, rpc)))
			continue;
		if (!expired) {
			sim_trace("  an abandoned call is executed:");
			execute(rpc);
		}
		TAILQ_REMOVE(&orphans, rpc, entry);
		free_rpc(rpc);
	}
}

static void
free_closed(void)
{
	struct sim_conn *conn, *next;

	for (conn = TAILQ_FIRST(&conns); conn != NULL; conn = next) {
		next = TAILQ_NEXT(conn, entry);
		if (conn->closed) {
			TAILQ_REMOVE(&conns, conn, entry);
			free(conn);
		}
	}
}

void
sim_network_set_delay(int64_t min, int64_t max)
{
	min_delay = min;
	max_delay = max;
}

void
sim_network_begin(void)
{
	sim_network_set_delay(0, 0);
	traffic = (struct sim_traffic){ 0 };
	for (unsigned i = 0; i < MAX_LINKS; i++)
		wires[i] = (struct sim_wire){ .node = i };
}

void
sim_network_step(void)
{
	struct sim_conn *conn;

	deliver_late_packets();
	execute_orphans();
	TAILQ_FOREACH(conn, &conns, entry)
		if (!conn->closed && (conn->task_count > 0 || conn->broken))
			step_conn(conn);
	free_rpcs(&delivered);
	free_closed();
}

bool
sim_network_is_quiet(void)
{
	return TAILQ_EMPTY(&orphans) && TAILQ_EMPTY(&late_packets);
}

void
sim_network_reset(unsigned wire)
{
	struct sim_conn *conn;

	TAILQ_FOREACH(conn, &conns, entry)
		conn->broken |= conn->wire == wire;
}

void
sim_network_end(void)
{
	free_rpcs(&orphans);
	free_rpcs(&late_packets);
	free_closed();
	assert(TAILQ_EMPTY(&conns));
}
