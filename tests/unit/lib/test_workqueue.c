/* Tests how workqueue_free() waits for unfinished work. */
#include "tests/unit/nfs/check.h"

#include <semaphore.h>

#include "proxy/lib/workqueue.h"

struct work_chain {
	struct event_base *base;
	struct workqueue *queue;
	sem_t permits;
	unsigned length, worked, done;
};

static void
work(void *argument)
{
	struct work_chain *chain = argument;

	sem_wait(&chain->permits);
	chain->worked++;
}

static void
add_next(void *argument)
{
	struct work_chain *chain = argument;

	if (++chain->done < chain->length)
		workqueue_add(chain->queue, work, add_next, chain);
}

static void
start_chain(struct work_chain *chain, unsigned length, unsigned permits)
{
	*chain = (struct work_chain){ .base = event_base_new(), .length = length };
	sem_init(&chain->permits, 0, permits);
	chain->queue = workqueue_new(chain->base, "test");
	workqueue_add(chain->queue, work, add_next, chain);
}

static void
assert_finishes(struct work_chain *chain)
{
	for (int tries = 1; !workqueue_free(chain->queue); tries++)
		assert_true(tries < 60);
	assert_int_equal(chain->worked, chain->length);
	assert_int_equal(chain->done, chain->length);
	sem_destroy(&chain->permits);
	event_base_free(chain->base);
}

/* This happens when the drained servers change again while they are being saved. */
static void
work_added_during_shutdown_is_finished(void **state)
{
	struct work_chain chain;

	(void)state;
	start_chain(&chain, 3, 3);
	assert_finishes(&chain);
}

/* This happens when a sweep of the caches takes long. */
static void
slow_work_can_be_waited_for_again(void **state)
{
	struct work_chain chain;

	(void)state;
	start_chain(&chain, 1, 0);
	assert_false(workqueue_free(chain.queue));
	sem_post(&chain.permits);
	assert_finishes(&chain);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(work_added_during_shutdown_is_finished),
		cmocka_unit_test(slow_work_can_be_waited_for_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
