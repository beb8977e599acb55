/* Tests the search for all addresses of a name, against a getaddrinfo() that imitates pools. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/resolver.h"

static struct fake_dns {
	unsigned size; /* of the pool, which gives one address for each lookup */
	bool random;
	unsigned seed;
	unsigned fails_after; /* this many lookups, unless it is 0 */
	unsigned lookups, lookups_of_both_families;
} dns;

static struct address_search search;

int __real_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
int __wrap_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int
__wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
		   struct addrinfo **answer)
{
	unsigned turn = dns.lookups++;
	char text[ADDRESS_TEXT_SIZE];

	(void)host;
	dns.lookups_of_both_families += hints->ai_family == AF_UNSPEC;
	if (dns.size == 0)
		return EAI_NONAME;
	if (dns.fails_after != 0 && turn >= dns.fails_after)
		return EAI_AGAIN;
	turn = (dns.random ? (unsigned)rand_r(&dns.seed) : turn) % dns.size;
	snprintf(text, sizeof(text), "127.0.%u.%u", turn / 256, turn % 256);
	return __real_getaddrinfo(text, service, hints, answer);
}

static bool
find(struct fake_dns pool, int64_t time_limit)
{
	struct errmsg errmsg;

	dns = pool;
	return resolver_find_addresses("nas.test", time_limit, &search, &errmsg);
}

/* Like find(), without its pauses. */
static void
search_until_complete(struct fake_dns pool)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *answer;

	dns = pool;
	search = (struct address_search){ 0 };
	while (!search.complete) {
		assert_int_equal(getaddrinfo("nas.test", NULL, &hints, &answer), 0);
		address_search_add(&search, answer);
		freeaddrinfo(answer);
	}
}

static void
an_ordinary_name_takes_few_lookups(void **state)
{
	(void)state;
	assert_true(find((struct fake_dns){ .size = 1 }, MINUTE));
	assert_true(search.complete && !search.is_pool);
	assert_int_equal(search.count, 1);
	assert_int_equal(dns.lookups, 5);
	assert_int_equal(dns.lookups_of_both_families, 1);
}

static void
a_rotating_pool_is_complete_after_two_turns(void **state)
{
	(void)state;
	assert_true(find((struct fake_dns){ .size = 16 }, MINUTE));
	assert_true(search.complete && search.is_pool);
	assert_int_equal(search.count, 16);
	assert_int_equal(dns.lookups, 35);
}

static void
a_random_pool_is_nearly_always_found_whole(void **state)
{
	unsigned whole = 0, lookups = 0;

	(void)state;
	for (unsigned seed = 0; seed < 300; seed++) {
		search_until_complete(
			(struct fake_dns){ .size = 16, .random = true, .seed = seed });
		whole += search.count == 16;
		lookups += dns.lookups;
	}
	assert_in_range(whole, 297, 300);
	assert_in_range(lookups / 300, 140, 160);
}

static void
a_pool_that_is_too_large_fills_the_set(void **state)
{
	(void)state;
	search_until_complete((struct fake_dns){ .size = POOL_MAX_ADDRESSES + 44 });
	assert_int_equal(search.count, POOL_MAX_ADDRESSES);
}

static void
the_time_limit_and_failures_leave_a_partial_set(void **state)
{
	(void)state;
	assert_true(find((struct fake_dns){ .size = 16 }, 0));
	assert_false(search.complete);
	assert_int_equal(search.count, 1);

	assert_true(find((struct fake_dns){ .size = 16, .fails_after = 4 }, MINUTE));
	assert_false(search.complete);
	assert_int_equal(search.count, 4);
	assert_int_equal(dns.lookups, 7);
}

static void
an_unknown_name_fails_at_once(void **state)
{
	struct errmsg errmsg;

	(void)state;
	dns = (struct fake_dns){ 0 };
	assert_false(resolver_find_addresses("nas.test", MINUTE, &search, &errmsg));
	assert_string_equal(errmsg.text, "cannot resolve nas.test: Name or service not known");
	assert_int_equal(dns.lookups, 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_ordinary_name_takes_few_lookups),
		cmocka_unit_test(a_rotating_pool_is_complete_after_two_turns),
		cmocka_unit_test(a_random_pool_is_nearly_always_found_whole),
		cmocka_unit_test(a_pool_that_is_too_large_fills_the_set),
		cmocka_unit_test(the_time_limit_and_failures_leave_a_partial_set),
		cmocka_unit_test(an_unknown_name_fails_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
