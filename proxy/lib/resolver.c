#include "proxy/lib/resolver.h"

#include <string.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/random.h"

#define REFRESH_INTERVAL MINUTE
#define RETRY_INTERVAL (2 * SECOND) /* until the first success */

/* These limit resolver_find_addresses(). */
#define MAX_LOOKUPS 2000
#define MAX_FAILURES 3
#define MAX_PAUSE (14 * MILLISECOND)

static int
look_up(const char *host, int family, struct addrinfo **answer)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM };

	return getaddrinfo(host, NULL, &hints, answer);
}

static void
describe_failure(struct errmsg *errmsg, const char *host, int error)
{
	errmsg_set(errmsg, "cannot resolve %s: %s", host, gai_strerror(error));
}

bool
resolver_find_addresses(const char *host, int64_t time_limit, struct address_search *search,
			struct errmsg *errmsg)
{
	int64_t deadline = clock_now() + time_limit;
	unsigned failures = 0;

	memset(search, 0, sizeof(*search));
	for (unsigned lookups = 0; lookups < MAX_LOOKUPS; lookups++) {
		struct addrinfo *answer;
		int error = look_up(host, address_search_family(search), &answer);

		if (error == 0) {
			address_search_add(search, answer);
			freeaddrinfo(answer);
			failures = 0;
		} else if (search->count == 0) {
			describe_failure(errmsg, host, error);
			return false;
		} else {
			failures++;
		}
		if (search->complete || failures == MAX_FAILURES || clock_now() >= deadline)
			break;
		usleep((useconds_t)(random_jitter(MAX_PAUSE) / MICROSECOND));
	}
	return true;
}

static void
resolve_host(void *argument)
{
	struct resolver *resolver = argument;

	resolver->error = look_up(resolver->host, resolver->family, &resolver->addresses);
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
		describe_failure(&resolver->errmsg, resolver->host, resolver->error);
		if (!was_failing)
			log_warning("%s", resolver->errmsg.text);
	}
	resolver->busy = false;
	resolver->due_at =
		clock_now() + (resolver->has_resolved ? REFRESH_INTERVAL : RETRY_INTERVAL);
	if (resolver->done != NULL)
		resolver->done(resolver);
}

void
resolver_tick(struct resolver *resolver, int64_t now)
{
	if (resolver->busy || now < resolver->due_at)
		return;
	resolver->busy = true;
	workqueue_add(resolver->workqueue, resolve_host, on_resolve_done, resolver);
}
