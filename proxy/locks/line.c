#include "proxy/locks/line.h"

#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/config/config.h"

#define FIRST_BACK_OFF (100 * MILLISECOND)
#define MAX_BACK_OFF SECOND

#define GREETING_PATIENCE (10 * SECOND)

/* A host's first lock can wait for the NAS's statd, and that for DNS. */
#define CALL_PATIENCE (30 * SECOND)

static void
note_failure(struct line *line, const char *reason)
{
	bool was_ready = line->ready;

	errmsg_set(&line->trouble, "%s", reason);
	line->channel = NULL;
	line->ready = false;
	line->next_try = clock_now() + line->back_off;
	line->back_off = MIN(MAX(2 * line->back_off, FIRST_BACK_OFF), MAX_BACK_OFF);
	if (was_ready)
		line->changed(line);
}

void
line_hang_up(struct line *line, const char *reason)
{
	struct nas_conn *channel = line->channel;

	if (channel == NULL)
		return;
	note_failure(line, reason);
	nas_conn_close(channel);
}

static void
on_broken(void *line, struct nas_conn *channel, const char *reason)
{
	(void)channel;
	note_failure(line, reason);
}

static void greet(struct line *line, unsigned proc, uint16_t port);

static void
take_port(struct line *line, uint32_t port)
{
	if (port == 0 || port > UINT16_MAX) {
		line_hang_up(line, "the NAS's rpcbind lists no NLM version 4 over TCP");
		return;
	}
	nas_conn_close(line->channel);
	greet(line, PROC_NLM_NULL, (uint16_t)port);
}

static void
on_greeted(struct rpc_task *exchange, enum request_outcome outcome, struct reply *reply)
{
	struct line *line = CONTAINER_OF(exchange, struct line, exchange);
	struct errmsg reason;

	if (outcome != OUTCOME_REPLIED)
		return;
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		line_hang_up(line,
			     errmsg_set(&reason, "the NAS does not take %s: %s",
					line->call.proc->name, rpc_result_text(reply->rpc.result)));
	} else if (line->call.proc->id == PROC_GETPORT) {
		take_port(line, reply->results.port);
	} else {
		line->ready = true;
		line->back_off = 0;
		line->changed(line);
	}
	reply_clear(reply);
}

static void
greet(struct line *line, unsigned proc, uint16_t port)
{
	struct nas_conn_owner owner = { on_broken, line, &line->heard_at };
	struct endpoints endpoints = line->endpoints;
	struct errmsg failure;

	address_set_port(&endpoints.server, port);
	line->channel = nas_conn_open(line->base, &endpoints, owner, &failure);
	if (line->channel == NULL) {
		note_failure(line, failure.text);
		return;
	}
	line->begun_at = clock_now();
	line->call.proc = &procs[proc];
	line->call.args.getport = (pmap2_mapping){ NLM_PROGRAM, NLM_V4, IPPROTO_TCP, 0 };
	credential_init_root(&line->call.caller);
	line->exchange = (struct rpc_task){ .call = &line->call,
					    .xid = rpc_task_new_xid(),
					    .done = on_greeted };
	nas_conn_send(line->channel, &line->exchange);
}

void
line_tend(struct line *line, unsigned port, int64_t now)
{
	if (line->ready) {
		int64_t since = nas_conn_waiting_since(line->channel);

		if (since != 0 && now - since >= CALL_PATIENCE)
			line_hang_up(line, "no reply from the lock manager");
	} else if (line->channel != NULL) {
		if (now - line->begun_at >= GREETING_PATIENCE)
			line_hang_up(line, line->call.proc->id == PROC_GETPORT
						   ? "no reply from rpcbind"
						   : "no reply from the lock manager");
	} else if (now >= line->next_try) {
		if (port == CONFIG_AUTO)
			greet(line, PROC_GETPORT, PMAP_PORT);
		else
			greet(line, PROC_NLM_NULL, (uint16_t)port);
	}
}

void
line_send(struct line *line, struct rpc_task *exchange)
{
	nas_conn_send(line->channel, exchange);
}
