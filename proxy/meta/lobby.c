#include "proxy/meta/lobby.h"

#include <stdlib.h>

#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"

struct guest {
	TAILQ_ENTRY(guest) entry;
	struct waiter waiter;
	struct request *request;
	request_callback *resume;
	void *context;
};

TAILQ_HEAD(guest_queue, guest);

struct lobby {
	struct flights *flights;
	struct mailbox *mailbox;
	atomic_bool rung;
	struct guest_queue guests;
};

struct lobby *
lobby_new(struct event_base *base, struct flights *flights)
{
	struct lobby *lobby = NEW(struct lobby);

	lobby->flights = flights;
	lobby->mailbox = mailbox_new(base);
	TAILQ_INIT(&lobby->guests);
	return lobby;
}

static void
see_off(struct lobby *lobby, bool stopping)
{
	struct guest_queue guests = TAILQ_HEAD_INITIALIZER(guests);
	struct guest *guest;

	TAILQ_CONCAT(&guests, &lobby->guests, entry);
	while ((guest = TAILQ_FIRST(&guests)) != NULL) {
		TAILQ_REMOVE(&guests, guest, entry);
		if (!stopping && !guest->waiter.woken) {
			TAILQ_INSERT_TAIL(&lobby->guests, guest, entry);
			continue;
		}
		flights_leave(lobby->flights, &guest->waiter);
		guest->request->outcome = stopping ? OUTCOME_STOPPED : OUTCOME_REPLIED;
		guest->resume(guest->request, guest->context);
		free(guest);
	}
}

void
lobby_free(struct lobby *lobby)
{
	see_off(lobby, true);
	mailbox_free(lobby->mailbox);
	free(lobby);
}

static void
answer_bell(void *argument)
{
	struct lobby *lobby = argument;

	lobby->rung = false;
	see_off(lobby, false);
}

static void
ring(void *argument)
{
	struct lobby *lobby = argument;

	if (!atomic_exchange(&lobby->rung, true))
		mailbox_post(lobby->mailbox, answer_bell, lobby);
}

bool
lobby_wait(struct lobby *lobby, uint64_t key, struct request *request, request_callback *resume,
	   void *context)
{
	struct guest *guest = must(malloc(sizeof(*guest)));

	*guest = (struct guest){ .waiter = { .ring = ring, .context = lobby },
				 .request = request,
				 .resume = resume,
				 .context = context };
	if (!flights_join(lobby->flights, key, &guest->waiter)) {
		free(guest);
		return false;
	}
	TAILQ_INSERT_TAIL(&lobby->guests, guest, entry);
	return true;
}
