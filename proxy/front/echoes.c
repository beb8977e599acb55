#include "proxy/front/echoes.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/front/client.h"

/* Past it a copy is dropped, and the client sends it once more. */
#define MAX_ECHOES 32768

struct echo {
	TAILQ_ENTRY(echo) entry;
	struct origin origin;
	uint64_t fingerprint;
};

static enum sighted
look_and_answer(struct front *front, const struct origin *origin, uint64_t fingerprint, bool enter)
{
	struct buffer *reply = NULL;
	enum sighted sighted =
		duplicates_look(front->service->duplicates, fingerprint,
				client_serial(origin->client), enter, &reply, clock_now());

	if (sighted == SIGHTED_ANSWERED) {
		origin_answer(origin, &(struct answer){ .head = { reply->data, reply->size } });
		buffer_release(reply);
	}
	return sighted;
}

bool
echo_if_copy(struct front *front, const struct origin *origin, uint64_t fingerprint, bool enter)
{
	enum sighted sighted = look_and_answer(front, origin, fingerprint, enter);

	if (sighted == SIGHTED_PENDING && front->echo_count < MAX_ECHOES) {
		struct echo *echo = NEW(struct echo);

		echo->origin = *origin;
		echo->fingerprint = fingerprint;
		origin_hold(origin);
		TAILQ_INSERT_TAIL(&front->echoes, echo, entry);
		front->echo_count++;
		front_wake(front);
	}
	return sighted != SIGHTED_NEVER;
}

static bool
must_wait(struct front *front, const struct echo *echo)
{
	enum sighted sighted;

	if (client_closed(echo->origin.client))
		return false;
	sighted = look_and_answer(front, &echo->origin, echo->fingerprint, false);
	return sighted == SIGHTED_PENDING || sighted == SIGHTED_PENDING_HERE;
}

void
echoes_tick(struct front *front)
{
	struct echo *echo, *next;

	for (echo = TAILQ_FIRST(&front->echoes); echo != NULL; echo = next) {
		next = TAILQ_NEXT(echo, entry);
		if (must_wait(front, echo))
			continue;
		TAILQ_REMOVE(&front->echoes, echo, entry);
		front->echo_count--;
		origin_release(&echo->origin);
		free(echo);
	}
}
