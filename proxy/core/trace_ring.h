/*
 * A single-producer, single-consumer ring of trace events. One worker fills it and the main thread
 * drains it. The worker never waits: if the ring is full, it only adds the call to the totals in
 * `dropped`.
 */
#ifndef PROXY_CORE_TRACE_RING_H
#define PROXY_CORE_TRACE_RING_H

#include "proxy/core/trace_event.h"

#define TRACE_RING_SIZE 8192
#define TRACE_NO_THRESHOLD INT64_MAX

/* Is called on the worker's thread for each call that took `slow_threshold` or longer. */
typedef void trace_slow_call_fn(const void *context, const struct trace_event *event);

struct trace_ring {
	/* The main thread sets these fields. */
	_Alignas(64) _Atomic int64_t threshold; /* faster calls are ignored */
	_Atomic int64_t slow_threshold;
	atomic_bool enabled;
	struct trace_event *events;
	trace_slow_call_fn *on_slow_call;
	const void *context;

	_Alignas(64) _Atomic uint64_t head; /* advanced by the worker */
	_Alignas(64) _Atomic uint64_t tail; /* advanced by the main thread */
	struct trace_ring_drops {
		_Atomic uint64_t calls, hits, bytes;
		_Atomic int64_t duration, max_duration;
	} dropped[PROC_FILE_COUNT];
};

/* These two run on the worker's thread. The reply must still have the NAS's handles. */

void trace_ring_record(struct trace_ring *ring, const struct export *export,
		       struct request *request, int64_t began_at, int64_t now);

static inline void
trace_ring_submit(struct trace_ring *ring, const struct export *export, struct request *request,
		  int64_t began_at, int64_t now)
{
	if (now - began_at >= atomic_load_explicit(&ring->threshold, memory_order_relaxed))
		trace_ring_record(ring, export, request, began_at, now);
}

/* The remaining functions run on the main thread. */

struct trace_ring *trace_ring_new(trace_slow_call_fn *on_slow_call, const void *context);
void trace_ring_free(struct trace_ring *ring);

/*
 * Calls that take `slow_threshold` or longer are reported, even if the ring is not enabled. The
 * ring uses memory only while it is enabled.
 */
void trace_ring_configure(struct trace_ring *ring, bool enabled, int64_t slow_threshold);

/* Returns the oldest event, which stays valid until trace_ring_pop(), or NULL. */
const struct trace_event *trace_ring_peek(struct trace_ring *ring);
void trace_ring_pop(struct trace_ring *ring);

/* Returns and resets the totals of the dropped calls of one procedure. */
struct trace_totals trace_ring_take_drops(struct trace_ring *ring, unsigned proc);

#endif
