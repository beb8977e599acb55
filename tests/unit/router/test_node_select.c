/* Tests the rendezvous hashing of `routing = affinity`. */
#include "tests/unit/nfs/check.h"

#include <arpa/inet.h>

#include "proxy/router/node_select.h"

#define NODES 8
#define FILES 8000
#define NONE NODES

/* This is one host's export with affinity routing. Each of its consecutive addresses is a node. */
struct affinity_host {
	struct config_export config;
	struct config_server servers[NODES];
	struct export export;
	struct routing_view *view;
	struct node_selector *selector;
};

static void
open_host(struct affinity_host *host, bool reversed)
{
	*host = (struct affinity_host){ .config = { .name = "/data",
						    .routing = ROUTING_AFFINITY } };
	host->export.config = &host->config;
	for (unsigned i = 0; i < NODES; i++) {
		struct config_server *server = &host->servers[i];
		struct linkset *links = &host->export.links;

		server->address.v4.sin_family = AF_INET;
		server->address.v4.sin_addr.s_addr =
			htonl(INADDR_LOOPBACK + (reversed ? NODES - 1 - i : i));
		linkset_assign(links, linkset_add(links), i + 1, server, &server->address);
	}
	host->view =
		routing_view_new(&(struct config){ .exports = &host->config, .export_count = 1 },
				 &host->export, NULL);
	host->selector = node_select_new(&host->export, host->view);
}

static void
close_host(struct affinity_host *host)
{
	node_select_free(host->selector);
	routing_view_free(host->view);
	linkset_clear(&host->export.links);
}

/* Returns the link for `file`. `down` is a link or NONE, and `full` has a bit for each link. */
static unsigned
link_for(struct affinity_host *host, uint32_t file, unsigned down, unsigned full)
{
	struct call call = { .proc = &procs[NFS3_GETATTR] };
	struct link_candidate candidates[NODES];
	float delays[NODES];
	struct route_hint hint;
	unsigned count = 0;

	file = htonl(file);
	call.args.handle = (nfs_fh3){ { sizeof(file), (char *)&file } };
	hint = node_select_hint(host->selector, &call);
	for (unsigned i = 0; i < NODES; i++)
		if (i != down)
			candidates[count++] =
				(struct link_candidate){ i, full & 1U << i ? 1000000 : 0, 1000, 0,
							 0 };
	assert_int_equal(node_select_filter(host->selector, &hint, meter_call_cost(&call), false,
					    candidates, delays, count, 0),
			 1);
	return candidates[0].link;
}

static void
files_are_spread_evenly_whatever_the_order_of_servers(void **state)
{
	struct affinity_host one, other;
	unsigned shares[NODES] = { 0 };

	(void)state;
	open_host(&one, false);
	open_host(&other, true);
	for (uint32_t file = 0; file < FILES; file++) {
		unsigned link = link_for(&one, file, NONE, 0);

		shares[link]++;
		assert_int_equal(link_for(&other, file, NONE, 0), NODES - 1 - link);
	}
	for (unsigned i = 0; i < NODES; i++)
		assert_in_range(shares[i], FILES / NODES * 9 / 10, FILES / NODES * 11 / 10);
	close_host(&one);
	close_host(&other);
}

static void
only_the_files_of_a_lost_or_full_node_move_and_to_all_others(void **state)
{
	unsigned gains[NODES] = { 0 }, fair = FILES / NODES / (NODES - 1);
	struct affinity_host host;

	(void)state;
	open_host(&host, false);
	for (uint32_t file = 0; file < FILES; file++) {
		unsigned owner = link_for(&host, file, NONE, 0),
			 fallback = link_for(&host, file, 0, 0);

		assert_true(owner == 0 || fallback == owner);
		assert_int_equal(link_for(&host, file, NONE, 1), fallback);
		assert_int_equal(link_for(&host, file, NONE, ~0U), owner);
		gains[fallback] += owner == 0;
	}
	for (unsigned i = 1; i < NODES; i++)
		assert_in_range(gains[i], fair * 2 / 3, fair * 4 / 3);
	close_host(&host);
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
