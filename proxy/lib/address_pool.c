#include "proxy/lib/address_pool.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/random.h"

/* A name is taken for an ordinary one when it has repeated its first answer this often. */
#define MIN_REPEATS 4

/*
 * A random pool is complete when, since its last new address, it has given this many times as many
 * addresses as are known. One that is still missing would have come with a chance of 1 - e^-6.
 */
#define RANDOM_POOL_ROUNDS 6

/*
 * An address is forgotten when the pool has given this many times as many addresses as it has, but
 * not that one; or when the name has had one answer without it for longer than caches usually last.
 */
#define FORGET_ROUNDS 10
#define FORGET_UNCHANGED_TIME (2 * MINUTE)

/* These limit address_pool_lookup_delay(). A pool shows a new address only in some answers. */
#define MIN_LOOKUP_DELAY (60 * MILLISECOND)
#define MAX_LOOKUP_DELAY MINUTE
#define MAX_POOL_LOOKUP_DELAY (15 * SECOND)

/* A pool is growing for this long after a new address. A cache is polled this often meanwhile. */
#define GROWTH_TIME SECOND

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

/* Adds the answer's new addresses, marks all of its addresses in `given`, and counts them. */
static size_t
merge_answer(struct address_search *search, const struct addrinfo *answer, bool *given)
{
	size_t answer_size = 0;

	for (; answer != NULL; answer = answer->ai_next) {
		union address address = { 0 };
		size_t index;

		memcpy(&address, answer->ai_addr, MIN(answer->ai_addrlen, sizeof(address)));
		if ((index = find_address(search, &address)) == POOL_MAX_ADDRESSES)
			continue;
		if (index >= search->count)
			search->addresses[search->count++] = address;
		answer_size += !given[index];
		given[index] = true;
	}
	return answer_size;
}

/* `known` is how many addresses the search had before merge_answer(). */
static void
count_answer(struct address_search *search, size_t known, const bool *given, size_t answer_size)
{
	assert(search->count > 0);
	search->is_pool |= answer_size < search->count || (known > 0 && search->count > known);
	search->out_of_rotation |= answer_size > 1 || !given[search->answers % search->count];
	search->answers++;
	search->repeats = search->count > known ? 0 : search->repeats + 1;
	search->complete = search->repeats >= repeats_needed(search, answer_size);
}

bool
address_search_add(struct address_search *search, const struct addrinfo *answer)
{
	bool given[POOL_MAX_ADDRESSES] = { false };
	size_t known = search->count, answer_size = merge_answer(search, answer, given);

	if (answer_size > 0)
		count_answer(search, known, given, answer_size);
	return search->count > known;
}

int
address_search_family(const struct address_search *search)
{
	for (size_t i = 1; i < search->count; i++)
		if (search->addresses[i].any.sa_family != search->addresses[0].any.sa_family)
			return AF_UNSPEC;
	return search->addresses[0].any.sa_family;
}

static bool
is_forgotten(const struct address_pool *pool, const struct pool_member *member, int64_t now)
{
	size_t missed = pool->search.answers - member->seen_in;

	return missed * pool->answer_size >= FORGET_ROUNDS * pool->search.count ||
	       (missed > 0 && pool->unchanged >= MIN_REPEATS &&
		now - pool->changed_at >= FORGET_UNCHANGED_TIME);
}

static void
forget_addresses(struct address_pool *pool, int64_t now)
{
	struct address_search *search = &pool->search;
	size_t kept = 0;

	for (size_t i = 0; i < search->count; i++) {
		if (is_forgotten(pool, &pool->members[i], now))
			continue;
		search->addresses[kept] = search->addresses[i];
		pool->members[kept++] = pool->members[i];
	}
	if (kept < search->count)
		search->is_pool = kept > pool->answer_size;
	search->count = kept;
}

/* A repeated answer may come from a cache, and so says nothing about the rest of the pool. */
void
address_pool_add(struct address_pool *pool, const struct addrinfo *answer, int64_t now)
{
	struct address_search *search = &pool->search;
	bool given[POOL_MAX_ADDRESSES] = { false };
	size_t known = search->count, answer_size = merge_answer(search, answer, given);
	bool changed = search->count > known;

	if (answer_size == 0)
		return;
	for (size_t i = 0; i < known; i++)
		changed |= given[i] != (pool->members[i].seen_in == search->answers);
	if (changed) {
		count_answer(search, known, given, answer_size);
		pool->answer_size = answer_size;
		pool->changed_before_at = pool->changed_at;
		pool->changed_at = now;
	}
	pool->unchanged = changed ? 0 : pool->unchanged + 1;
	if (search->count > known)
		pool->grown_at = now;
	for (size_t i = 0; i < search->count; i++)
		if (given[i])
			pool->members[i] = (struct pool_member){ now, search->answers };
	forget_addresses(pool, now);
}

int64_t
address_pool_seen_at(const struct address_pool *pool, const union address *address)
{
	size_t index = find_address(&pool->search, address);

	return index < pool->search.count ? pool->members[index].seen_at : 0;
}

bool
address_pool_is_growing(const struct address_pool *pool, int64_t now)
{
	return pool->search.count > 0 && now - pool->grown_at < GROWTH_TIME &&
	       (pool->search.is_pool ? !pool->search.complete : pool->unchanged == 0);
}

/*
 * Only answers that change faster than a cache's can are asked for in one family. nscd would keep a
 * second entry for that, and each of the two would get every other address of a rotation.
 */
int
address_pool_family(const struct address_pool *pool, int64_t now)
{
	return now - pool->changed_before_at < SECOND ? address_search_family(&pool->search)
						      : AF_UNSPEC;
}

/*
 * The delay grows with the time since the last new address, more slowly for a larger pool. So a
 * pool fills quickly, a cache in between is asked again soon after its entry expires, and the rate
 * of queries soon falls.
 */
int64_t
address_pool_lookup_delay(const struct address_pool *pool, int64_t now)
{
	const struct address_search *search = &pool->search;
	int64_t quiet = now - pool->grown_at, delay;

	if (!search->is_pool)
		return random_jitter(MIN(MAX(2 * quiet, MIN_LOOKUP_DELAY), MAX_LOOKUP_DELAY));
	if (search->complete)
		return random_jitter(MAX_POOL_LOOKUP_DELAY);
	delay = MAX(quiet * (int64_t)pool->answer_size / (int64_t)search->count,
		    MIN(2 * (now - pool->changed_at), GROWTH_TIME));
	return random_jitter(MIN(MAX(delay, MIN_LOOKUP_DELAY), MAX_POOL_LOOKUP_DELAY));
}
