#include "proxy/core/trace_ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/lib/memory.h"

#define RING_BYTES (TRACE_RING_SIZE * sizeof(struct trace_event))

/* Returns NULL unless the ring is enabled and fewer than `max_used` events are in use. */
static struct trace_event *
next_free_event(struct trace_ring *ring, uint64_t max_used)
{
	uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);

	if (!ring->enabled ||
	    head - atomic_load_explicit(&ring->tail, memory_order_acquire) >= max_used)
		return NULL;
	return &ring->events[head % TRACE_RING_SIZE];
}

static void
count_drop(struct trace_ring_drops *drops, struct trace_totals totals)
{
	drops->calls += totals.calls;
	drops->hits += totals.hits;
	drops->bytes += totals.bytes;
	drops->duration += totals.duration;
	if (totals.max_duration > drops->max_duration)
		drops->max_duration = totals.max_duration;
}

/*
 * Records the names in a READDIRPLUS reply. They only help to find paths, so they leave half of the
 * ring to calls.
 */
static void
record_entries(struct trace_ring *ring, const struct export *export, const struct request *request,
	       int64_t now)
{
	uint64_t dir = handle_hash(&request->call.args.handle);
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct trace_event *next;

	listing_open(&cursor, &request->reply.results.listing, true);
	while ((next = next_free_event(ring, TRACE_RING_SIZE / 2)) != NULL &&
	       listing_next(&cursor, &entry)) {
		if (entry.handle.handle_follows) {
			trace_event_init_entry(next, export, dir, &entry, now);
			ring->head++;
		}
	}
}

void
trace_ring_record(struct trace_ring *ring, const struct export *export, struct request *request,
		  int64_t began_at, int64_t now)
{
	struct trace_event scratch, *next = next_free_event(ring, TRACE_RING_SIZE);
	struct trace_event *event = next != NULL ? next : &scratch;
	bool has_entries;

	trace_event_init(event, export, request, began_at, now);
	has_entries = event->proc == NFS3_READDIRPLUS && event->status == NFS3_OK;
	if (event->duration >= ring->slow_threshold)
		ring->on_slow_call(ring->context, event);
	if (next != NULL) {
		ring->head++;
		if (has_entries)
			record_entries(ring, export, request, now);
	} else if (ring->enabled) {
		count_drop(&ring->dropped[event->proc], trace_event_totals(event));
	}
}

struct trace_ring *
trace_ring_new(trace_slow_call_fn *on_slow_call, const void *context)
{
	struct trace_ring *ring = must(aligned_alloc(_Alignof(struct trace_ring), sizeof(*ring)));
	void *events =
		mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(ring, 0, sizeof(*ring));
	ring->events = must(events != MAP_FAILED ? events : NULL);
	ring->on_slow_call = on_slow_call;
	ring->context = context;
	trace_ring_configure(ring, false, TRACE_NO_THRESHOLD);
	return ring;
}

void
trace_ring_free(struct trace_ring *ring)
{
	munmap(ring->events, RING_BYTES);
	free(ring);
}

/* The worker may still be writing the event at `head`, so its pages are kept. */
static void
release_memory(struct trace_ring *ring)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t busy = ring->head % TRACE_RING_SIZE * sizeof(struct trace_event);
	size_t before = busy / page * page;
	size_t after = roundup(busy + sizeof(struct trace_event), page);

	madvise(ring->events, before, MADV_DONTNEED);
	if (after < RING_BYTES)
		madvise((char *)ring->events + after, RING_BYTES - after, MADV_DONTNEED);
}

void
trace_ring_configure(struct trace_ring *ring, bool enabled, int64_t slow_threshold)
{
	bool was_enabled = ring->enabled;

	if (enabled && !was_enabled) {
		ring->tail = ring->head;
		for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++)
			trace_ring_take_drops(ring, proc);
	}
	ring->slow_threshold = slow_threshold;
	ring->enabled = enabled;
	ring->threshold = enabled ? 0 : slow_threshold;
	if (was_enabled && !enabled)
		release_memory(ring);
}

const struct trace_event *
trace_ring_peek(struct trace_ring *ring)
{
	uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);

	if (tail == atomic_load_explicit(&ring->head, memory_order_acquire))
		return NULL;
	return &ring->events[tail % TRACE_RING_SIZE];
}

void
trace_ring_pop(struct trace_ring *ring)
{
	ring->tail++;
}

struct trace_totals
trace_ring_take_drops(struct trace_ring *ring, unsigned proc)
{
	struct trace_ring_drops *drops = &ring->dropped[proc];
	struct trace_totals totals;

	/* This reverses count_drop()'s order, so that no hit is reported before its call. */
	totals.max_duration = atomic_exchange(&drops->max_duration, 0);
	totals.duration = atomic_exchange(&drops->duration, 0);
	totals.bytes = atomic_exchange(&drops->bytes, 0);
	totals.hits = atomic_exchange(&drops->hits, 0);
	totals.calls = atomic_exchange(&drops->calls, 0);
	return totals;
}
