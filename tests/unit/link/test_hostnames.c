/*
 * Tests which addresses of a DNS pool get links, and how many lookups that takes. The clock, DNS,
 * the workqueue and the links' health are fakes, so that hours pass in an instant.
 */
#include "tests/unit/nfs/check.h"

#include <stdio.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"
#include "proxy/link/hostnames.h"

#define TICK (50 * MILLISECOND)

/* A set of addresses has bit N for 127.0.0.N. */
#define ADDRESS(number) (UINT64_C(1) << (number))
#define FIRST(count) (UINT64_MAX >> (64 - (count)))

enum order {
	ALL,
	ROTATE,
	RANDOM
};

static struct fake_name {
	uint64_t pool;
	enum order order;
	int64_t cached; /* how long an answer is repeated */
	bool failing;

	unsigned turn, lookups;
	uint64_t answer;
	int64_t answered_at;
} dns;

struct fake_export {
	struct link_table table;
	struct hostnames hostnames;
	struct health health[CONFIG_MAX_LINKS];
};

static struct config_server nas = { .host = "nas.test" };
static struct config_export config;
static struct fake_export exports[50];
static size_t export_count;
static uint64_t dead; /* the addresses whose links are down */
static unsigned host_number, seed, links_added;
static int64_t now = HOUR;

static struct job {
	void (*work)(void *), (*done)(void *);
	void *argument;
} jobs[2];
static size_t job_count;

int64_t __wrap_clock_now(void);
uint64_t __wrap_random_u64(void);
void __wrap_workqueue_add(struct workqueue *, void (*)(void *), void (*)(void *), void *);
int __wrap_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
void __wrap_freeaddrinfo(struct addrinfo *);
int __wrap_gethostname(char *, size_t);
FILE *__wrap_fopen(const char *, const char *);

int64_t
__wrap_clock_now(void)
{
	return now;
}

uint64_t
__wrap_random_u64(void)
{
	return (uint64_t)rand_r(&seed) * 1009;
}

void
__wrap_workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *),
		     void *argument)
{
	(void)queue;
	assert_true(job_count < COUNT(jobs));
	jobs[job_count++] = (struct job){ work, done, argument };
}

static uint64_t
next_answer(void)
{
	unsigned turn = dns.order == RANDOM ? (unsigned)rand_r(&seed) : dns.turn++;
	uint64_t rest = dns.pool;

	if (dns.order == ALL)
		return dns.pool;
	for (turn %= (unsigned)__builtin_popcountll(dns.pool); turn > 0; turn--)
		rest &= rest - 1;
	return rest & -rest;
}

static union address
address_of(unsigned number)
{
	union address address = { .v4.sin_family = AF_INET };

	address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK - 1 + number);
	return address;
}

int
__wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
		   struct addrinfo **answer)
{
	static struct addrinfo items[64];
	static union address addresses[64];

	(void)host, (void)service, (void)hints;
	dns.lookups++;
	if (dns.failing)
		return EAI_AGAIN;
	if (now - dns.answered_at >= dns.cached) {
		dns.answer = next_answer();
		dns.answered_at = now;
	}
	*answer = NULL;
	for (unsigned i = 0; i < 64; i++) {
		if ((dns.answer & ADDRESS(i)) == 0)
			continue;
		addresses[i] = address_of(i);
		items[i] = (struct addrinfo){ .ai_addr = &addresses[i].any,
					      .ai_addrlen = sizeof(addresses[i].v4),
					      .ai_next = *answer };
		*answer = &items[i];
	}
	return 0;
}

void
__wrap_freeaddrinfo(struct addrinfo *answer)
{
	(void)answer;
}

int
__wrap_gethostname(char *name, size_t size)
{
	snprintf(name, size, "gpu%04u", host_number);
	return 0;
}

/* All hosts have the same machine ID, as clones of one image do. */
FILE *
__wrap_fopen(const char *path, const char *mode)
{
	static char id[] = "0123456789abcdef0123456789abcdef\n";

	(void)path, (void)mode;
	return fmemopen(id, sizeof(id), "r");
}

static void
on_change(struct link_table *table, unsigned index)
{
	links_added += table->entries[index].server != NULL;
	health_init(&CONTAINER_OF(table, struct fake_export, table)->health[index],
		    config.link_timeout, now);
}

static void
on_resolved(struct hostnames *hostnames)
{
	(void)hostnames;
}

static const struct health *
link_health(struct hostnames *hostnames, unsigned index)
{
	return &CONTAINER_OF(hostnames, struct fake_export, hostnames)->health[index];
}

static uint64_t
address_of_link(const struct link_entry *entry)
{
	return ADDRESS(ntohl(entry->endpoints.server.v4.sin_addr.s_addr) & 63);
}

static void
run_jobs(void)
{
	for (size_t i = 0; i < job_count; i++) {
		jobs[i].work(jobs[i].argument);
		jobs[i].done(jobs[i].argument);
	}
	job_count = 0;
}

/* Does the work of the monitor, and removes leaving links as the daemon does. */
static void
tick_export(struct fake_export *export)
{
	for (unsigned i = 0; i < export->table.count; i++) {
		const struct link_entry *entry = &export->table.entries[i];

		if (entry->server != NULL && entry->leaving)
			link_table_remove(&export->table, i, now);
		else if (dead & address_of_link(entry))
			health_failed(&export->health[i], "dead", now);
		else if (!export->health[i].verified)
			health_verified(&export->health[i], now);
	}
	hostnames_tick(&export->hostnames, now);
}

static void
run_for(int64_t duration)
{
	for (int64_t end = now + duration; now < end; now += TICK) {
		for (size_t i = 0; i < export_count; i++)
			tick_export(&exports[i]);
		run_jobs();
	}
}

static void
add_export(void)
{
	struct fake_export *export = &exports[export_count++];

	export->table = (struct link_table){ .config = &config, .on_change = on_change };
	export->hostnames = (struct hostnames){ .table = &export->table,
						.resolved = on_resolved,
						.link_health = link_health };
	hostnames_update(&export->hostnames);
}

static int
stop(void **state)
{
	(void)state;
	while (export_count > 0)
		hostnames_clear(&exports[--export_count].hostnames);
	run_jobs();
	return 0;
}

static void
start(struct fake_name pool)
{
	stop(NULL);
	config = (struct config_export){
		.name = "/data", .servers = &nas, .server_count = 1, .link_timeout = 2 * SECOND
	};
	dns = pool;
	dead = links_added = 0;
	seed = host_number;
	add_export();
}

static uint64_t
linked_in(const struct fake_export *export)
{
	uint64_t set = 0;

	for (unsigned i = 0; i < export->table.count; i++)
		if (export->table.entries[i].server != NULL)
			set |= address_of_link(&export->table.entries[i]);
	return set;
}

static uint64_t
linked(void)
{
	return linked_in(&exports[0]);
}

static void
a_pool_fills_in_seconds_and_its_links_then_stay(void **state)
{
	(void)state;
	for (enum order order = ALL; order <= RANDOM; order++) {
		start((struct fake_name){ .pool = FIRST(16), .order = order });
		run_for(order == RANDOM ? 10 * SECOND : 2 * SECOND);
		assert_int_equal(linked(), FIRST(16));
		run_for(HOUR);
		assert_int_equal(linked(), FIRST(16));
		assert_int_equal(links_added, 16);
	}
}

static void
lookups_soon_become_rare(void **state)
{
	static const struct {
		struct fake_name dns;
		unsigned first_minute, later_hour;
	} cases[] = {
		{ { .pool = FIRST(1) }, 10, 90 },
		{ { .pool = FIRST(16) }, 10, 90 },
		{ { .pool = FIRST(16), .order = ROTATE }, 45, 340 },
		{ { .pool = FIRST(16), .order = RANDOM }, 200, 340 },
		{ { .failing = true }, 20, 250 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		start(cases[i].dns);
		run_for(MINUTE);
		assert_in_range(dns.lookups, 1, cases[i].first_minute);
		run_for(10 * MINUTE);
		dns.lookups = 0;
		run_for(HOUR);
		assert_in_range(dns.lookups, 60, cases[i].later_hour);
	}
}

static void
a_pool_fills_through_a_cache(void **state)
{
	static const int64_t lifetimes[] = { SECOND, 5 * SECOND, 30 * SECOND, 5 * MINUTE };

	(void)state;
	for (size_t i = 0; i < COUNT(lifetimes); i++) {
		start((struct fake_name){
			.pool = FIRST(16), .order = ROTATE, .cached = lifetimes[i] });
		run_for(16 * (lifetimes[i] * 5 / 4 + SECOND));
		assert_int_equal(linked(), FIRST(16));
		assert_int_equal(links_added, 16);
	}
	start((struct fake_name){ .pool = FIRST(16), .order = RANDOM, .cached = 5 * SECOND });
	run_for(15 * MINUTE);
	assert_int_equal(linked(), FIRST(16));
}

static void
an_address_goes_only_when_dns_and_its_link_have_both_lost_it(void **state)
{
	(void)state;
	for (enum order order = ALL; order <= RANDOM; order++) {
		start((struct fake_name){ .pool = FIRST(16), .order = order });
		run_for(MINUTE);
		dns.pool &= ~(ADDRESS(1) | ADDRESS(2));
		dead = ADDRESS(2) | ADDRESS(3);
		run_for(8 * MINUTE);
		assert_int_equal(linked(), FIRST(16) & ~ADDRESS(2));
		dns.lookups = 0;
		run_for(HOUR);
		assert_int_equal(linked(), FIRST(16) & ~ADDRESS(2));
		assert_in_range(dns.lookups, 60, 900);
		dead |= ADDRESS(1);
		run_for(7 * SECOND);
		assert_int_equal(linked(), FIRST(16) & ~(ADDRESS(1) | ADDRESS(2)));
		assert_int_equal(links_added, 16);
	}
}

static void
an_outage_of_dns_drops_no_address(void **state)
{
	(void)state;
	start((struct fake_name){ .pool = FIRST(16), .order = ROTATE });
	run_for(MINUTE);
	dead = FIRST(15);
	dns.failing = true;
	dns.lookups = 0;
	run_for(HOUR);
	assert_in_range(dns.lookups, 60, 260);
	dns.failing = false;
	run_for(10 * MINUTE);
	assert_int_equal(linked(), FIRST(16));
	assert_int_equal(links_added, 16);
}

static void
a_name_that_moves_is_followed_as_soon_as_its_link_fails(void **state)
{
	(void)state;
	start((struct fake_name){ .pool = ADDRESS(1) });
	run_for(10 * MINUTE);
	dns.pool = ADDRESS(2);
	dead = ADDRESS(1);
	run_for(7 * SECOND);
	assert_int_equal(linked(), ADDRESS(1) | ADDRESS(2));
	run_for(3 * MINUTE);
	assert_int_equal(linked(), ADDRESS(2));
}

static void
a_pool_that_grows_is_followed(void **state)
{
	(void)state;
	start((struct fake_name){ .pool = FIRST(8), .order = ROTATE });
	run_for(HOUR);
	dns.pool = FIRST(16);
	run_for(3 * MINUTE);
	assert_int_equal(linked(), FIRST(16));
}

static void
hosts_spread_evenly_over_a_large_pool(void **state)
{
	unsigned users[64] = { 0 };

	(void)state;
	for (host_number = 0; host_number < 1000; host_number++) {
		start((struct fake_name){ .pool = FIRST(64) });
		run_for(2 * TICK);
		assert_int_equal(__builtin_popcountll(linked()), 16);
		for (unsigned i = 0; i < 64; i++)
			users[i] += (linked() & ADDRESS(i)) != 0;
	}
	host_number = 0;
	for (unsigned i = 0; i < 64; i++)
		assert_in_range(users[i], 200, 300);
}

static void
the_choice_does_not_depend_on_the_order_of_answers(void **state)
{
	uint64_t chosen;

	(void)state;
	start((struct fake_name){ .pool = FIRST(64) });
	run_for(SECOND);
	chosen = linked();
	start((struct fake_name){ .pool = FIRST(64), .order = ROTATE, .turn = 29 });
	run_for(10 * SECOND);
	assert_int_equal(linked(), chosen);
	assert_in_range(links_added, 16, 32);
	start((struct fake_name){ .pool = FIRST(64), .order = RANDOM });
	run_for(2 * MINUTE);
	assert_int_equal(linked(), chosen);
}

static void
a_spare_stands_in_until_the_failed_address_is_back(void **state)
{
	uint64_t chosen;

	(void)state;
	start((struct fake_name){ .pool = FIRST(64), .order = ROTATE });
	run_for(MINUTE);
	chosen = linked();
	dead = chosen & -chosen;
	run_for(5 * SECOND);
	assert_int_equal(linked(), chosen);
	run_for(2 * SECOND);
	assert_int_equal(__builtin_popcountll(linked() & ~dead), 16);
	dead = linked();
	run_for(7 * SECOND);
	assert_int_equal(__builtin_popcountll(linked() & ~dead), 16);
	dead = 0;
	run_for(SECOND);
	assert_int_equal(linked(), chosen);
}

static void
the_settings_say_how_many_addresses_are_used(void **state)
{
	(void)state;
	start((struct fake_name){ .pool = FIRST(64) });
	config.routing = ROUTING_AFFINITY;
	run_for(SECOND);
	assert_int_equal(linked(), FIRST(64));
	config.max_addresses = 3;
	run_for(SECOND);
	assert_int_equal(__builtin_popcountll(linked()), 3);
}

static void
exports_share_the_lookups_and_the_choice(void **state)
{
	unsigned lookups;

	(void)state;
	start((struct fake_name){ .pool = FIRST(32), .order = ROTATE });
	run_for(10 * SECOND);
	lookups = dns.lookups;

	start((struct fake_name){ .pool = FIRST(32), .order = ROTATE });
	while (export_count < COUNT(exports) - 1)
		add_export();
	run_for(10 * SECOND);
	add_export();
	run_for(TICK);
	assert_in_range(dns.lookups, lookups, lookups + 1);
	assert_int_equal(__builtin_popcountll(linked()), 16);
	for (size_t i = 0; i < COUNT(exports); i++)
		assert_int_equal(linked_in(&exports[i]), linked());
}

static void
a_name_is_pending_while_its_pool_fills(void **state)
{
	(void)state;
	start((struct fake_name){ .pool = FIRST(16), .order = ROTATE });
	while (linked() != FIRST(16)) {
		assert_int_equal(hostnames_pending_count(&exports[0].hostnames), 1);
		assert_false(hostnames_all_have_links(&exports[0].hostnames));
		run_for(TICK);
	}
	run_for(SECOND);
	assert_true(hostnames_all_have_links(&exports[0].hostnames));

	start((struct fake_name){ .pool = FIRST(1) });
	run_for(3 * TICK);
	assert_int_equal(hostnames_pending_count(&exports[0].hostnames), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pool_fills_in_seconds_and_its_links_then_stay),
		cmocka_unit_test(lookups_soon_become_rare),
		cmocka_unit_test(a_pool_fills_through_a_cache),
		cmocka_unit_test(an_address_goes_only_when_dns_and_its_link_have_both_lost_it),
		cmocka_unit_test(an_outage_of_dns_drops_no_address),
		cmocka_unit_test(a_name_that_moves_is_followed_as_soon_as_its_link_fails),
		cmocka_unit_test(a_pool_that_grows_is_followed),
		cmocka_unit_test(hosts_spread_evenly_over_a_large_pool),
		cmocka_unit_test(the_choice_does_not_depend_on_the_order_of_answers),
		cmocka_unit_test(a_spare_stands_in_until_the_failed_address_is_back),
		cmocka_unit_test(the_settings_say_how_many_addresses_are_used),
		cmocka_unit_test(exports_share_the_lookups_and_the_choice),
		cmocka_unit_test(a_name_is_pending_while_its_pool_fills),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
