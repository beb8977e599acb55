#include "tests/unit/nfs/check.h"

#include <semaphore.h>

#include "proxy/base/jobs.h"

struct chain {
	struct event_base *base;
	struct jobs *jobs;
	sem_t permits;
	unsigned length, worked, done;
};

static void
work(void *argument)
{
	struct chain *chain = argument;

	sem_wait(&chain->permits);
	chain->worked++;
}

static void
add_next(void *argument)
{
	struct chain *chain = argument;

	if (++chain->done < chain->length)
		jobs_add(chain->jobs, work, add_next, chain);
}

static void
begin(struct chain *chain, unsigned length, unsigned permits)
{
	*chain = (struct chain){ .base = event_base_new(), .length = length };
	sem_init(&chain->permits, 0, permits);
	chain->jobs = jobs_new(chain->base, "test");
	jobs_add(chain->jobs, work, add_next, chain);
}

static void
assert_finishes(struct chain *chain)
{
	for (int tries = 1; !jobs_free(chain->jobs); tries++)
		assert_true(tries < 60);
	assert_int_equal(chain->worked, chain->length);
	assert_int_equal(chain->done, chain->length);
	sem_destroy(&chain->permits);
	event_base_free(chain->base);
}

/* As the drained servers are saved, when they have changed again during a write. */
static void
a_job_that_another_adds_at_the_end_is_finished(void **state)
{
	struct chain chain;

	(void)state;
	begin(&chain, 3, 3);
	assert_finishes(&chain);
}

/* As a long sweep of the caches is. */
static void
a_slow_job_can_be_waited_for_again(void **state)
{
	struct chain chain;

	(void)state;
	begin(&chain, 1, 0);
	assert_false(jobs_free(chain.jobs));
	sem_post(&chain.permits);
	assert_finishes(&chain);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_job_that_another_adds_at_the_end_is_finished),
		cmocka_unit_test(a_slow_job_can_be_waited_for_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
