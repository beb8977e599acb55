#include "tests/unit/nfs/check.h"

#include <arpa/inet.h>

#include "proxy/view/helm.h"

#define NODES 8
#define FILES 8000
#define NONE NODES

/* An export with affinity over consecutive addresses, each a node. */
struct client {
	struct config_export config;
	struct config_server servers[NODES];
	struct export export;
	struct view *view;
	struct helm *helm;
};

static void
open_client(struct client *client, bool reversed)
{
	*client = (struct client){ .config = { .name = "/data", .routing = ROUTING_AFFINITY } };
	client->export.config = &client->config;
	for (unsigned i = 0; i < NODES; i++) {
		struct config_server *server = &client->servers[i];
		struct linkset *links = &client->export.links;

		server->address.v4.sin_family = AF_INET;
		server->address.v4.sin_addr.s_addr =
			htonl(INADDR_LOOPBACK + (reversed ? NODES - 1 - i : i));
		linkset_assign(links, linkset_add(links), i + 1, server, &server->address);
	}
	client->view = view_new(&(struct config){ .exports = &client->config, .export_count = 1 },
				&client->export, NULL);
	client->helm = helm_new(&client->export, client->view);
}

static void
close_client(struct client *client)
{
	helm_free(client->helm);
	view_free(client->view);
	linkset_clear(&client->export.links);
}

/* `full` has a bit for each link. */
static unsigned
link_for(struct client *client, uint32_t file, unsigned down, unsigned full)
{
	struct call call = { .proc = &procs[NFS3_GETATTR] };
	struct candidate candidates[NODES];
	float delays[NODES];
	struct course course;
	unsigned count = 0;

	file = htonl(file);
	call.args.handle = (nfs_fh3){ { sizeof(file), (char *)&file } };
	course = helm_plot(client->helm, &call);
	for (unsigned i = 0; i < NODES; i++)
		if (i != down)
			candidates[count++] =
				(struct candidate){ i, full & 1U << i ? 1000000 : 0, 1000, 0 };
	assert_int_equal(helm_narrow(client->helm, &course, meter_call_cost(&call), false,
				     candidates, delays, count, 0),
			 1);
	return candidates[0].link;
}

static void
files_are_spread_evenly_whatever_the_order_of_servers(void **state)
{
	struct client one, other;
	unsigned shares[NODES] = { 0 };

	(void)state;
	open_client(&one, false);
	open_client(&other, true);
	for (uint32_t file = 0; file < FILES; file++) {
		unsigned link = link_for(&one, file, NONE, 0);

		shares[link]++;
		assert_int_equal(link_for(&other, file, NONE, 0), NODES - 1 - link);
	}
	for (unsigned i = 0; i < NODES; i++)
		assert_in_range(shares[i], FILES / NODES * 9 / 10, FILES / NODES * 11 / 10);
	close_client(&one);
	close_client(&other);
}

static void
only_the_files_of_a_lost_or_full_node_move_and_to_all_others(void **state)
{
	unsigned gains[NODES] = { 0 }, fair = FILES / NODES / (NODES - 1);
	struct client client;

	(void)state;
	open_client(&client, false);
	for (uint32_t file = 0; file < FILES; file++) {
		unsigned home = link_for(&client, file, NONE, 0),
			 refuge = link_for(&client, file, 0, 0);

		assert_true(home == 0 || refuge == home);
		assert_int_equal(link_for(&client, file, NONE, 1), refuge);
		assert_int_equal(link_for(&client, file, NONE, ~0U), home);
		gains[refuge] += home == 0;
	}
	for (unsigned i = 1; i < NODES; i++)
		assert_in_range(gains[i], fair * 2 / 3, fair * 4 / 3);
	close_client(&client);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_are_spread_evenly_whatever_the_order_of_servers),
		cmocka_unit_test(only_the_files_of_a_lost_or_full_node_move_and_to_all_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
