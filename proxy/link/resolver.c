#include "proxy/link/resolver.h"

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

#define INTERVAL MINUTE
#define FIRST_INTERVAL (2 * SECOND) /* until it has had an address */

static void
look_up(void *argument)
{
	struct resolver *resolver = argument;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };

	resolver->error = getaddrinfo(resolver->host, NULL, &hints, &resolver->addresses);
}

static void
finish(void *argument)
{
	struct resolver *resolver = argument;
	bool was_failing = resolver->failure.text[0] != '\0';

	if (resolver->error == 0) {
		resolver->has_worked = true;
		resolver->failure.text[0] = '\0';
		resolver->resolved(resolver, resolver->addresses);
		freeaddrinfo(resolver->addresses);
	} else {
		reason_set(&resolver->failure, "cannot resolve %s: %s", resolver->host,
			   gai_strerror(resolver->error));
		if (!was_failing)
			log_warning("%s", resolver->failure.text);
	}
	resolver->busy = false;
	resolver->due = clock_now() + (resolver->has_worked ? INTERVAL : FIRST_INTERVAL);
}

void
resolver_tick(struct resolver *resolver, int64_t now)
{
	if (resolver->busy || now < resolver->due)
		return;
	resolver->busy = true;
	workqueue_add(resolver->jobs, look_up, finish, resolver);
}
