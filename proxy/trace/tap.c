#include "proxy/trace/tap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/memory.h"
#include "proxy/trace/slow.h"

#define RING_BYTES (TAP_SLOTS * sizeof(struct trace_event))

/* NULL unless the ring is open and fewer than `most` are in use. */
static struct trace_event *
free_slot(struct tap *tap, uint64_t most)
{
	uint64_t head = atomic_load_explicit(&tap->head, memory_order_relaxed);

	if (!tap->open || head - atomic_load_explicit(&tap->tail, memory_order_acquire) >= most)
		return NULL;
	return &tap->slots[head % TAP_SLOTS];
}

static void
lose(struct tap_loss *loss, struct sums sums)
{
	loss->calls += sums.calls;
	loss->hits += sums.hits;
	loss->bytes += sums.bytes;
	loss->took += sums.took;
	if (sums.longest > loss->longest)
		loss->longest = sums.longest;
}

/* Names are a convenience, so they leave half of the ring to calls. */
static void
put_entries(struct tap *tap, const struct export *export, const struct request *request,
	    int64_t now)
{
	uint64_t directory = handle_hash(&request->call.args.handle);
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct trace_event *slot;

	listing_open(&cursor, &request->reply.results.listing, true);
	while ((slot = free_slot(tap, TAP_SLOTS / 2)) != NULL && listing_next(&cursor, &entry)) {
		if (entry.handle.handle_follows) {
			event_describe_entry(slot, export, directory, &entry, now);
			tap->head++;
		}
	}
}

void
tap_take(struct tap *tap, const struct export *export, struct request *request, int64_t began_at,
	 int64_t now)
{
	struct trace_event spare, *slot = free_slot(tap, TAP_SLOTS);
	struct trace_event *event = slot != NULL ? slot : &spare;
	bool has_entries;

	event_describe(event, export, request, began_at, now);
	has_entries = event->proc == NFS3_READDIRPLUS && event->status == NFS3_OK;
	if (event->took >= tap->slow)
		slow_log(tap->meta, event);
	if (slot != NULL) {
		tap->head++;
		if (has_entries)
			put_entries(tap, export, request, now);
	} else if (tap->open) {
		lose(&tap->lost[event->proc], event_sums(event));
	}
}

struct tap *
tap_new(const struct meta *meta)
{
	struct tap *tap = must(aligned_alloc(_Alignof(struct tap), sizeof(*tap)));
	void *slots =
		mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(tap, 0, sizeof(*tap));
	tap->slots = must(slots != MAP_FAILED ? slots : NULL);
	tap->meta = meta;
	tap_set(tap, false, TAP_NEVER);
	return tap;
}

void
tap_free(struct tap *tap)
{
	munmap(tap->slots, RING_BYTES);
	free(tap);
}

/* The worker may still be filling the slot at the head, so its pages stay. */
static void
release_memory(struct tap *tap)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t busy = tap->head % TAP_SLOTS * sizeof(struct trace_event);
	size_t before = busy / page * page;
	size_t after = roundup(busy + sizeof(struct trace_event), page);

	madvise(tap->slots, before, MADV_DONTNEED);
	if (after < RING_BYTES)
		madvise((char *)tap->slots + after, RING_BYTES - after, MADV_DONTNEED);
}

void
tap_set(struct tap *tap, bool open, int64_t slow)
{
	bool was_open = tap->open;

	if (open && !was_open) {
		tap->tail = tap->head;
		for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++)
			tap_take_loss(tap, proc);
	}
	tap->slow = slow;
	tap->open = open;
	tap->threshold = open ? 0 : slow;
	if (was_open && !open)
		release_memory(tap);
}

const struct trace_event *
tap_peek(struct tap *tap)
{
	uint64_t tail = atomic_load_explicit(&tap->tail, memory_order_relaxed);

	if (tail == atomic_load_explicit(&tap->head, memory_order_acquire))
		return NULL;
	return &tap->slots[tail % TAP_SLOTS];
}

void
tap_pop(struct tap *tap)
{
	tap->tail++;
}

struct sums
tap_take_loss(struct tap *tap, unsigned proc)
{
	struct tap_loss *loss = &tap->lost[proc];
	struct sums sums;

	/* Against the order of lose(), so that no hit is told before its call. */
	sums.longest = atomic_exchange(&loss->longest, 0);
	sums.took = atomic_exchange(&loss->took, 0);
	sums.bytes = atomic_exchange(&loss->bytes, 0);
	sums.hits = atomic_exchange(&loss->hits, 0);
	sums.calls = atomic_exchange(&loss->calls, 0);
	return sums;
}
