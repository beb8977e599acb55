/*
 * Holds GETACL and SETACL calls to one export that cannot be admitted yet. Other calls get JUKEBOX,
 * but Linux fails these two instead of retrying them. They wait here, outside `buffers`, so that
 * the connection can still be read for other exports and users. Only the worker's thread may use a
 * queue.
 */
#ifndef PROXY_FRONT_ADMIT_QUEUE_H
#define PROXY_FRONT_ADMIT_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* This holds thousands of calls, each of which is a thread that is blocked in the kernel. */
#define ADMIT_QUEUE_BYTES (4 << 20)

struct waiting_call {
	TAILQ_ENTRY(waiting_call) entry;
	uint64_t conn_serial;
	uint32_t xid;
	size_t bytes;     /* the memory that the call takes */
	int64_t retry_at; /* 0 if the call waits only for room in `buffers` */
};

TAILQ_HEAD(waiting_call_list, waiting_call);

struct admit_queue {
	struct waiting_call_list ready;   /* waiting for room, in order of arrival */
	struct waiting_call_list delayed; /* waiting for retry_at, soonest first */
	size_t bytes;
};

void admit_queue_init(struct admit_queue *queue);

/* Returns false if the queue is full, or if `call` is a retransmission of a call in the queue. */
bool admit_queue_accepts(const struct admit_queue *queue, const struct waiting_call *call);

void admit_queue_add(struct admit_queue *queue, struct waiting_call *call);

/* Returns the next call that is due, without removing it, or NULL. */
struct waiting_call *admit_queue_first(struct admit_queue *queue, int64_t now);
void admit_queue_remove_first(struct admit_queue *queue);

/* Returns true if a call is waiting for room in `buffers`. Later calls must not overtake it. */
bool admit_queue_has_ready(const struct admit_queue *queue);

#endif
