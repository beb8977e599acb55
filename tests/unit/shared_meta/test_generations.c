#include "proxy/shared_meta/generations.h"
#include "tests/unit/nfs/check.h"

/* This store answers nothing while it is down, and otherwise counts the deletions. */
static struct {
	struct store_client client;
	bool is_down;
	size_t count;
	struct {
		store_callback *done;
		void *context;
	} commands[1024];
} store;

static bool
send_command(struct store_client *client, const struct store_command *command, store_callback *done,
	     void *context)
{
	(void)client;
	assert_int_equal(command->op, STORE_DELETE);
	if (store.is_down)
		return false;
	assert_true(store.count < sizeof(store.commands) / sizeof(store.commands[0]));
	store.commands[store.count].done = done;
	store.commands[store.count++].context = context;
	return true;
}

/* Returns how many deletions the store gets after an outage in which `count` generations ended. */
static size_t
deletions_after_outage(uint64_t count)
{
	static const struct store_ops ops = { .send = send_command };
	static const struct cluster_secret secret;
	struct config_export config = { .path = "/data", .cluster_name = "fleet" };
	struct export export = { .config = &config };
	struct event_base *base = event_base_new();
	struct generations *generations = generations_new(&export, &secret, &store.client, base);
	size_t answered = 0;

	store.client.ops = &ops;
	store.count = 0;
	store.is_down = true;
	for (uint64_t id = 1; id <= count; id++)
		generations_end(generations, id);
	event_base_loop(base, EVLOOP_ONCE);
	store.is_down = false;
	while (event_base_loop(base, EVLOOP_ONCE) == 0)
		for (; answered < store.count; answered++)
			store.commands[answered].done(store.commands[answered].context,
						      &(struct store_reply){ .status = STORE_OK });
	generations_free(generations);
	event_base_free(base);
	return store.count;
}

static void
every_deletion_is_repeated_after_an_outage(void **state)
{
	(void)state;
	assert_int_equal(deletions_after_outage(1000), 1000);
}

/* Those are the top of the NAS, the export's root, and the objects whose place is unknown. */
static void
too_many_deletions_give_way_to_three(void **state)
{
	(void)state;
	assert_int_equal(deletions_after_outage(2000), 3);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_deletion_is_repeated_after_an_outage),
		cmocka_unit_test(too_many_deletions_give_way_to_three),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
