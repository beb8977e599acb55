#include "proxy/lib/resolver.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"

#define REFRESH_INTERVAL MINUTE
#define RETRY_INTERVAL (2 * SECOND) /* until the first success */

static void
resolve_host(void *argument)
{
	struct resolver *resolver = argument;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };

	resolver->error = getaddrinfo(resolver->host, NULL, &hints, &resolver->addresses);
}

static void
on_resolve_done(void *argument)
{
	struct resolver *resolver = argument;
	bool was_failing = resolver->errmsg.text[0] != '\0';

	if (resolver->error == 0) {
		resolver->has_resolved = true;
		resolver->errmsg.text[0] = '\0';
		resolver->resolved(resolver, resolver->addresses);
		freeaddrinfo(resolver->addresses);
	} else {
		errmsg_set(&resolver->errmsg, "cannot resolve %s: %s", resolver->host,
			   gai_strerror(resolver->error));
		if (!was_failing)
			log_warning("%s", resolver->errmsg.text);
	}
	resolver->busy = false;
	resolver->due_at =
		clock_now() + (resolver->has_resolved ? REFRESH_INTERVAL : RETRY_INTERVAL);
}

void
resolver_tick(struct resolver *resolver, int64_t now)
{
	if (resolver->busy || now < resolver->due_at)
		return;
	resolver->busy = true;
	workqueue_add(resolver->workqueue, resolve_host, on_resolve_done, resolver);
}
