#include "proxy/lib/resolver.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/random.h"

#define REFRESH_INTERVAL MINUTE
#define RETRY_INTERVAL (2 * SECOND) /* until the first success */

/* A name is taken for an ordinary one when it has repeated its first answer this often. */
#define MIN_REPEATS 4

/*
 * A random pool is complete when, since its last new address, it has given this many times as many
 * addresses as are known. One that is still missing would have come with a chance of 1 - e^-6.
 */
#define RANDOM_POOL_ROUNDS 6

/* These limit resolver_find_addresses(). */
#define MAX_LOOKUPS 2000
#define MAX_FAILURES 3
#define MEAN_PAUSE (10 * MILLISECOND)

/* Returns the address's index in the search, which is search->count if it is not there. */
static size_t
find_address(const struct address_search *search, const union address *address)
{
	size_t index = 0;

	while (index < search->count && !address_equal(&search->addresses[index], address))
		index++;
	return index;
}

static size_t
repeats_needed(const struct address_search *search, size_t answer_size)
{
	if (!search->is_pool)
		return MIN_REPEATS;
	if (!search->out_of_rotation)
		return search->count - 1 + MIN_REPEATS;
	return MAX(RANDOM_POOL_ROUNDS * search->count / answer_size, MIN_REPEATS);
}

bool
address_search_add(struct address_search *search, const struct addrinfo *answer)
{
	bool given[RESOLVER_MAX_ADDRESSES] = { false };
	size_t known = search->count, answer_size = 0;

	for (; answer != NULL; answer = answer->ai_next) {
		union address address = { 0 };
		size_t index;

		memcpy(&address, answer->ai_addr, MIN(answer->ai_addrlen, sizeof(address)));
		if ((index = find_address(search, &address)) == RESOLVER_MAX_ADDRESSES)
			continue;
		if (index == search->count)
			search->addresses[search->count++] = address;
		answer_size += !given[index];
		given[index] = true;
	}
	if (answer_size == 0)
		return false;
	search->is_pool |= answer_size < search->count || (known > 0 && search->count > known);
	search->out_of_rotation |= answer_size > 1 || !given[search->answers % search->count];
	search->answers++;
	search->repeats = search->count > known ? 0 : search->repeats + 1;
	search->complete = search->repeats >= repeats_needed(search, answer_size);
	return search->count > known;
}

/* Returns the family of all addresses, or AF_UNSPEC. Asking for one family halves the queries. */
static int
common_family(const struct address_search *search)
{
	for (size_t i = 1; i < search->count; i++)
		if (search->addresses[i].any.sa_family != search->addresses[0].any.sa_family)
			return AF_UNSPEC;
	return search->addresses[0].any.sa_family;
}

/* Two hosts that asked a rotating pool in step would each see only every other address. */
static int64_t
randomize(int64_t mean)
{
	return mean / 2 + (int64_t)(random_u64() % (uint64_t)mean);
}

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
		int error = look_up(host, common_family(search), &answer);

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
		usleep((useconds_t)(randomize(MEAN_PAUSE) / MICROSECOND));
	}
	return true;
}

static void
resolve_host(void *argument)
{
	struct resolver *resolver = argument;

	resolver->error = look_up(resolver->host, AF_UNSPEC, &resolver->addresses);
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
}

void
resolver_tick(struct resolver *resolver, int64_t now)
{
	if (resolver->busy || now < resolver->due_at)
		return;
	resolver->busy = true;
	workqueue_add(resolver->workqueue, resolve_host, on_resolve_done, resolver);
}
