#include "proxy/writes/held_calls.h"

#include <pthread.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"

struct held_calls {
	_Atomic size_t count; /* length of `list`; when it is 0, callers skip the lock */
	_Atomic uint64_t bytes;
	pthread_mutex_t lock; /* protects `list` */
	TAILQ_HEAD(, held_mutation) list;
};

struct held_calls *
held_calls_new(void)
{
	struct held_calls *calls = NEW(struct held_calls);

	pthread_mutex_init(&calls->lock, NULL);
	TAILQ_INIT(&calls->list);
	return calls;
}

void
held_calls_free(struct held_calls *calls)
{
	pthread_mutex_destroy(&calls->lock);
	free(calls);
}

static bool
uses_name(const struct footprint *footprint, uint64_t name)
{
	return name != 0 && (footprint->added_name == name || footprint->removed_name == name);
}

/* Calls with the same id are slices of one WRITE, and need no order among themselves. */
static bool
must_keep_order(const struct fence_subject *earlier, const struct fence_subject *later)
{
	const struct footprint *first = &earlier->footprint, *second = &later->footprint;

	return earlier->id != later->id &&
	       (footprint_data_conflict(first, second) ||
		footprint_attribute_conflict(first, second) ||
		uses_name(first, second->added_name) || uses_name(first, second->removed_name));
}

bool
held_calls_must_wait(struct held_calls *calls, const struct held_mutation *mutation)
{
	const struct held_mutation *earlier;

	if (calls->count == 0)
		return false;
	pthread_mutex_lock(&calls->lock);
	TAILQ_FOREACH(earlier, &calls->list, entry)
		if (earlier == mutation || must_keep_order(earlier->subject, mutation->subject))
			break;
	pthread_mutex_unlock(&calls->lock);
	return earlier != NULL && earlier != mutation;
}

void
held_calls_add(struct held_calls *calls, struct held_mutation *mutation)
{
	if (mutation->listed)
		return;
	mutation->listed = true;
	calls->bytes += call_payload_size(mutation->subject->call);
	pthread_mutex_lock(&calls->lock);
	TAILQ_INSERT_TAIL(&calls->list, mutation, entry);
	calls->count++;
	pthread_mutex_unlock(&calls->lock);
}

void
held_calls_remove(struct held_calls *calls, struct held_mutation *mutation)
{
	if (!mutation->listed)
		return;
	mutation->listed = false;
	calls->bytes -= call_payload_size(mutation->subject->call);
	pthread_mutex_lock(&calls->lock);
	TAILQ_REMOVE(&calls->list, mutation, entry);
	calls->count--;
	pthread_mutex_unlock(&calls->lock);
}

uint64_t
held_calls_bytes(const struct held_calls *calls)
{
	return calls->bytes;
}
