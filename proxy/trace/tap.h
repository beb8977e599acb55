/*
 * Where one worker's answered calls leave it: a ring that it fills and the main thread empties. The
 * worker never waits. Of a call that finds the ring full, only the sums are kept.
 */
#ifndef PROXY_TRACE_TAP_H
#define PROXY_TRACE_TAP_H

#include "proxy/trace/event.h"

#define TAP_SLOTS 8192
#define TAP_NEVER INT64_MAX

struct meta;

struct tap {
	/* Set by the main thread. */
	_Alignas(64) _Atomic int64_t threshold; /* a call that took less is of no interest */
	_Atomic int64_t slow;
	atomic_bool open;
	struct trace_event *slots;
	const struct meta *meta;

	_Alignas(64) _Atomic uint64_t head;
	_Alignas(64) _Atomic uint64_t tail;
	struct tap_loss {
		_Atomic uint64_t calls, hits, bytes;
		_Atomic int64_t took, longest;
	} lost[PROC_FILE_COUNT];
};

/* The worker's thread. The reply must still have the NAS's handles. */

void tap_take(struct tap *tap, const struct export *export, struct request *request,
	      int64_t began_at, int64_t now);

static inline void
tap_offer(struct tap *tap, const struct export *export, struct request *request, int64_t began_at,
	  int64_t now)
{
	if (now - began_at >= atomic_load_explicit(&tap->threshold, memory_order_relaxed))
		tap_take(tap, export, request, began_at, now);
}

/* The main thread, from here on. */

struct tap *tap_new(const struct meta *meta);
void tap_free(struct tap *tap);

/* Calls that take `slow` or longer are logged. The ring has memory only while it is open. */
void tap_set(struct tap *tap, bool open, int64_t slow);

/* The oldest event, which stays until tap_pop(); or NULL. */
const struct trace_event *tap_peek(struct tap *tap);
void tap_pop(struct tap *tap);

/* What was dropped since the last time. */
struct sums tap_take_loss(struct tap *tap, unsigned proc);

#endif
