#include "proxy/memcached/memcached_probe.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/memcached/memcached_conn.h"

/*
 * The interval grows with the fleet, so that no host sends, and no node gets, routine probes more
 * often than about every PROBE_SPACING. The number of hosts is estimated from the node's
 * connections. A node that this host is filling quickly is probed more often.
 */
#define MIN_PROBE_INTERVAL SECOND
#define MAX_PROBE_INTERVAL (2 * MINUTE)
#define PROBE_SPACING (20 * MILLISECOND)
#define CONNECTIONS_PER_HOST 8

#define READ_ERROR_WINDOW (10 * MINUTE)

/*
 * A node is probed this many times as often while it is out of use, and while this host finds it
 * too busy to store on.
 */
#define RETRY_FACTOR 2
#define BUSY_FACTOR 50

/* Single nodes are not logged while more than this many are out of use. */
#define MAX_LOGGED_NODES 16

/* Compaction needs free pages to write to. Without any, memcached drops its oldest page. */
#define RESERVED_PAGES 2

/*
 * Compaction gets this long to free a page, and the time to read one at this many bytes a second,
 * which is a quarter of its full speed. Its counters are no guide, as it may rewrite pages for ever
 * without gaining any.
 */
#define COMPACTION_TIMEOUT (2 * SECOND)
#define MIN_COMPACTION_RATE 50000000

/* A node's numbers are capped, so that their sum over all nodes fits in a JSON integer. */
#define MAX_NUMBER (INT64_MAX / MEMCACHED_MAX_NODES / 4)

/* With a longer ext_item_age, memory is full of values by design, and is no backlog. */
#define MAX_EARLY_FLUSH_AGE 5

/* The largest chunk and its header must fit into an item. */
#define MIN_ITEM_SIZE_MAX (257 << 10)

#define STAT(name)                                                                                 \
	{                                                                                          \
#name, offsetof(struct memcached_stats, name)                                      \
	}

static const struct {
	const char *name;
	size_t offset;
} numbers[] = {
	STAT(bytes),
	STAT(limit_maxbytes),
	STAT(max_connections),
	STAT(curr_connections),
	STAT(evictions),
	STAT(extstore_limit_maxbytes),
	STAT(extstore_bytes_used),
	STAT(badcrc_from_extstore),
	STAT(get_oom_extstore),
	STAT(extstore_pages_free),
	STAT(extstore_pages_used),
	STAT(extstore_objects_evicted),
	STAT(item_size_max),
	STAT(ext_item_age),
	STAT(ext_item_size),
};

bool
memcached_stats_flushes_early(const struct memcached_stats *stats)
{
	return stats->extstore_limit_maxbytes > 0 && stats->ext_item_age <= MAX_EARLY_FLUSH_AGE;
}

static uint64_t
page_size_of(const struct memcached_stats *stats)
{
	return stats->extstore_limit_maxbytes /
	       MAX(stats->extstore_pages_free + stats->extstore_pages_used, 1);
}

/*
 * Returns how much the node can hold. The small items, which are mostly the keys of values on disk,
 * may take half of the memory. So a node with many small values is full before its disks are.
 */
static uint64_t
disk_capacity(const struct memcached_stats *stats, uint64_t used, uint64_t page_size)
{
	uint64_t limit = stats->extstore_limit_maxbytes;
	double memory_share =
		2 * (double)stats->small_items / (double)MAX(stats->limit_maxbytes, 1);

	limit -= MIN(limit, RESERVED_PAGES * page_size);
	if (memory_share > 0.5 && memory_share * (double)limit > (double)used)
		return (uint64_t)((double)used / memory_share);
	return limit;
}

/*
 * `bytes` overstates the use of a node with disks, as it still counts the values of a dropped page.
 * Without disks, slab classes waste up to a quarter of the memory.
 */
void
memcached_stats_to_usage(const struct memcached_stats *stats, struct memcached_usage *usage)
{
	uint64_t memory = stats->limit_maxbytes, free_pages = stats->extstore_pages_free;
	uint64_t page_size = page_size_of(stats);
	uint64_t used = stats->extstore_bytes_used + stats->large_items + stats->small_items;
	uint64_t value_memory = memory - MIN(memory, stats->small_items);
	uint64_t disk_room = (free_pages - MIN(free_pages, RESERVED_PAGES)) * page_size;
	bool has_disks = stats->extstore_limit_maxbytes > 0;

	usage->used = has_disks ? used : stats->bytes;
	usage->limit =
		MAX(has_disks ? disk_capacity(stats, used, page_size) : memory - memory / 4, 1);
	usage->backlog = stats->large_items;
	usage->max_backlog = MIN(value_memory / 2, disk_room);
	usage->value_memory = value_memory;
	usage->has_lost_values = has_disks && stats->bytes > used;
	usage->is_paced = memcached_stats_flushes_early(stats);
}

void
memcached_stats_parse_line(struct memcached_stats *stats, const struct memcached_reply *reply)
{
	const char *text;

	if ((text = memcached_reply_stat(reply, "dump_enabled")) != NULL)
		stats->dump_enabled = strcmp(text, "yes") == 0;
	stats->has_meta_commands |= memcached_reply_stat(reply, "cmd_meta") != NULL;
	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++) {
		uint64_t number;

		if ((text = memcached_reply_stat(reply, numbers[i].name)) != NULL &&
		    memcached_parse_number(text, &number))
			*(uint64_t *)((char *)stats + numbers[i].offset) = MIN(number, MAX_NUMBER);
	}
}

void
memcached_probe_parse_slab_line(struct memcached_probe *probe, const struct memcached_reply *reply)
{
	struct memcached_stats *stats = &probe->arriving;
	const char *name = strchr(reply->line, ':');
	uint64_t number, *items;

	if (name == NULL || strchr(name, ' ') == NULL ||
	    !memcached_parse_number(strchr(name, ' ') + 1, &number))
		return;
	items = probe->chunk_size < stats->ext_item_size ? &stats->small_items
							 : &stats->large_items;
	if (strncmp(name, ":chunk_size ", strlen(":chunk_size ")) == 0)
		probe->chunk_size = MIN(number, MEMCACHED_MAX_VALUE);
	else if (strncmp(name, ":used_chunks ", strlen(":used_chunks ")) == 0)
		*items = MIN(*items + MIN(number, UINT32_MAX) * probe->chunk_size, MAX_NUMBER);
}

bool
memcached_probe_has_read_errors(const struct memcached_probe *probe)
{
	return probe->read_error_at != 0 && clock_now() - probe->read_error_at < READ_ERROR_WINDOW;
}

bool
memcached_probe_is_out_of_pages(struct memcached_probe *probe, int64_t now)
{
	const struct memcached_stats *stats = &probe->stats;
	int64_t page_time = (int64_t)(page_size_of(stats) / MIN_COMPACTION_RATE) * SECOND;

	if (stats->extstore_limit_maxbytes == 0 || stats->extstore_pages_free > RESERVED_PAGES) {
		probe->short_of_pages_at = 0;
		return false;
	}
	if (probe->short_of_pages_at == 0)
		probe->short_of_pages_at = now;
	return now - probe->short_of_pages_at > COMPACTION_TIMEOUT + page_time;
}

static void
finish_probe(struct memcached_probe *probe)
{
	const struct memcached_stats *stats = &probe->arriving;
	struct memcached_node *node = probe->node;

	if (!stats->has_meta_commands) {
		kv_conn_fail(probe->conn, KV_UNFIT, "it has no meta commands; use 1.6.18 or later");
	} else if (stats->item_size_max < MIN_ITEM_SIZE_MAX) {
		kv_conn_fail(probe->conn, KV_UNFIT, "its --max-item-size is too small; give it 1m");
	} else {
		if (probe->stats_at != 0 &&
		    stats->badcrc_from_extstore > probe->stats.badcrc_from_extstore)
			probe->read_error_at = clock_now();
		probe->stats = *stats;
		probe->stats_at = clock_now();
		memcached_stats_to_usage(stats, &node->usage);
		node->usage.is_out_of_pages = memcached_probe_is_out_of_pages(probe, clock_now());
		if (memcached_probe_has_read_errors(probe))
			node->usage.has_lost_values = true;
		node->bytes_sent -= probe->bytes_sent;
		memcached_node_set_state(probe->memcached, node, KV_UP, "");
	}
}

/* Returns whether `reply` is the END of a complete answer. */
static bool
take_line(struct memcached_probe *probe, const struct memcached_reply *reply)
{
	struct errmsg errmsg;

	if (reply == NULL || memcached_reply_is(reply, "END"))
		return reply != NULL;
	if (memcached_reply_is(reply, "STAT"))
		memcached_stats_parse_line(&probe->arriving, reply);
	else if (strstr(reply->line, "unauthenticated") != NULL)
		kv_conn_fail(probe->conn, KV_REFUSED, "it wants a password; start it without one");
	else
		kv_conn_fail(probe->conn, KV_DOWN,
			     errmsg_set(&errmsg, "it is not memcached, as it says \"%s\"",
					ESCAPED(reply->line)));
	return false;
}

static void
on_settings_line(struct kv_request *request, const void *reply)
{
	take_line(CONTAINER_OF(request, struct memcached_probe, settings_request), reply);
}

static void
on_slabs_line(struct kv_request *request, const void *reply)
{
	struct memcached_probe *probe =
		CONTAINER_OF(request, struct memcached_probe, slabs_request);

	if (reply != NULL && memcached_reply_is(reply, "STAT"))
		memcached_probe_parse_slab_line(probe, reply);
	else
		take_line(probe, reply);
}

static void
on_stats_line(struct kv_request *request, const void *reply)
{
	struct memcached_probe *probe =
		CONTAINER_OF(request, struct memcached_probe, stats_request);

	if (take_line(probe, reply)) {
		probe->in_flight = false;
		finish_probe(probe);
		if (memcached_node_usage_is_stale(probe->node) || probe->logged_state != KV_UP)
			event_active(probe->memcached->monitor_timer, EV_TIMEOUT, 0);
	}
}

/* memcached may just have closed an idle connection. The next probe will tell. */
static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	struct memcached_probe *probe = context;

	(void)busy;
	if (probe->in_flight || state != KV_DOWN)
		memcached_node_set_state(probe->memcached, probe->node, state, errmsg);
	else
		probe->probed_at = 0;
	probe->in_flight = false;
}

static void
send_line(struct memcached_probe *probe, struct kv_request *request, const char *line,
	  void (*on_line)(struct kv_request *, const void *))
{
	*request = (struct kv_request){ .bytes = (char *)line,
					.size = strlen(line),
					.on_reply = on_line };
	kv_conn_send(probe->conn, request);
}

static void
send_probe(struct memcached_probe *probe, const union address *address, int64_t now)
{
	struct memcached *memcached = probe->memcached;

	if (probe->conn != NULL && kv_conn_has_failed(probe->conn)) {
		kv_conn_free(probe->conn);
		probe->conn = NULL;
	}
	if (probe->conn == NULL) {
		probe->conn = memcached_conn_new(memcached->base, address, &memcached->timeout,
						 on_conn_failed, probe);
		probe->arriving = (struct memcached_stats){ 0 };
		send_line(probe, &probe->settings_request, "stats settings\r\n", on_settings_line);
	}
	probe->in_flight = true;
	probe->probed_at = now;
	probe->jitter = 1 - (double)(random_u64() % 256) / 1024;
	probe->bytes_sent = probe->node->bytes_sent;
	probe->node->found_busy = false;
	probe->arriving.small_items = probe->arriving.large_items = 0;
	send_line(probe, &probe->slabs_request, "stats slabs\r\n", on_slabs_line);
	send_line(probe, &probe->stats_request, "stats\r\n", on_stats_line);
}

int64_t
memcached_probe_interval(const struct memcached_probe *probe)
{
	uint64_t hosts = MIN(probe->stats.curr_connections, UINT32_MAX) / CONNECTIONS_PER_HOST;
	int64_t interval = (int64_t)MAX(probe->memcached->listed_count, hosts) * PROBE_SPACING;

	return MIN(MAX(interval, MIN_PROBE_INTERVAL), MAX_PROBE_INTERVAL);
}

static bool
is_due(const struct memcached_probe *probe, int64_t now)
{
	int64_t interval = (int64_t)((double)memcached_probe_interval(probe) * probe->jitter);
	const struct memcached_node *node = probe->node;

	if (!memcached_node_is_in_use(probe->memcached, node))
		interval /= RETRY_FACTOR;
	else if (memcached_node_usage_is_stale(node))
		interval = 0;
	else if (node->found_busy)
		interval /= BUSY_FACTOR;
	return probe->probed_at == 0 || now - probe->probed_at >= interval;
}

/* A node that is up from the start is not logged, because a fleet may have thousands. */
static void
log_state_change(struct memcached_probe *probe, const struct memcached_node_info *info)
{
	const struct memcached *memcached = probe->memcached;
	bool is_one_of_few = memcached->listed_count - memcached->nodes_in_use <= MAX_LOGGED_NODES;
	enum kv_state state = info->health.state;

	if (state == probe->logged_state)
		return;
	if (state != KV_UP && is_one_of_few)
		log_warning("memcached at %s is out of use: %s", info->name,
			    info->health.errmsg.text);
	else if (state != KV_UP)
		log_ratelimited("many memcached nodes are out of use; see nfsplus-status");
	else if (probe->logged_state != KV_CONNECTING && is_one_of_few)
		log_info("memcached at %s is up", info->name);
	probe->logged_state = state;
}

bool
memcached_probe_tick(struct memcached_probe *probe, int64_t now)
{
	bool in_use = memcached_node_is_in_use(probe->memcached, probe->node);
	bool due = !probe->in_flight && is_due(probe, now);
	struct memcached_node_info info;

	if (due || !in_use || probe->logged_state != KV_UP) {
		info = memcached_node_info(probe->memcached, probe->node);
		log_state_change(probe, &info);
		/* A node that has failed once is tried as soon as its hold-down ends. */
		due |= !probe->in_flight && probe->probed_at < info.health.hold_down_until &&
		       info.health.hold_down_until <= now;
		if (due)
			send_probe(probe, &info.address, now);
	}
	return in_use && memcached_node_is_busy(probe->node);
}

struct memcached_probe *
memcached_probe_new(struct memcached *memcached, struct memcached_node *node)
{
	struct memcached_probe *probe = NEW(struct memcached_probe);

	probe->memcached = memcached;
	probe->node = node;
	probe->logged_state = KV_CONNECTING;
	return probe;
}

void
memcached_probe_free(struct memcached_probe *probe)
{
	if (probe->conn != NULL)
		kv_conn_free(probe->conn);
	free(probe);
}
