#include "proxy/memcached/memcached_probe.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_conn.h"

/*
 * A host sends at most one routine probe in PROBE_SPACING. With a node on each host, a node then
 * gets no more than that either. A node that this host is filling quickly is probed more often.
 */
#define MIN_PROBE_INTERVAL SECOND
#define PROBE_SPACING (20 * MILLISECOND)

/* A node that is out of use or busy is probed this many times as often. */
#define RETRY_FACTOR 2
#define BUSY_FACTOR 50

/* A value on a disk keeps a header with its key in memory, which takes about this much. */
#define HEADER_SIZE 152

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
	STAT(time),
	STAT(bytes),
	STAT(limit_maxbytes),
	STAT(max_connections),
	STAT(curr_connections),
	STAT(evictions),
	STAT(extstore_limit_maxbytes),
	STAT(extstore_bytes_used),
	STAT(extstore_objects_used),
	STAT(extstore_objects_evicted),
	STAT(item_size_max),
	STAT(ext_item_age),
};

bool
memcached_stats_flushes_early(const struct memcached_stats *stats)
{
	return stats->extstore_limit_maxbytes > 0 && stats->ext_item_age <= MAX_EARLY_FLUSH_AGE;
}

/*
 * `bytes` counts all values, wherever they are. Slab classes waste up to a quarter of the memory.
 * The headers may take half of it, so a node with many small values is full before its disks are.
 */
void
memcached_stats_to_usage(const struct memcached_stats *stats, struct memcached_usage *usage)
{
	uint64_t memory = stats->limit_maxbytes, limit = stats->extstore_limit_maxbytes;
	uint64_t headers = MIN(stats->extstore_objects_used, memory / HEADER_SIZE) * HEADER_SIZE;
	double header_share = 2 * (double)headers / (double)MAX(memory, 1);

	if (limit == 0)
		limit = memory - memory / 4;
	else if (header_share > 0.5 && header_share * (double)limit > (double)stats->bytes)
		limit = (uint64_t)((double)stats->bytes / header_share);
	usage->used = stats->bytes;
	usage->limit = MAX(limit, 1);
	usage->backlog = stats->bytes - MIN(stats->bytes, stats->extstore_bytes_used);
	usage->max_backlog =
		memcached_stats_flushes_early(stats) ? MAX((memory - headers) / 2, 1) : 0;
}

static void
parse_stat(struct memcached_stats *stats, const struct memcached_reply *reply)
{
	const char *text;

	if ((text = memcached_reply_stat(reply, "dump_enabled")) != NULL)
		stats->dump_enabled = strcmp(text, "yes") == 0;
	stats->has_meta_commands |= memcached_reply_stat(reply, "cmd_meta") != NULL;
	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++) {
		uint64_t number;

		/* The status has signed numbers, and adds those of all nodes. */
		if ((text = memcached_reply_stat(reply, numbers[i].name)) != NULL &&
		    memcached_parse_number(text, &number))
			*(uint64_t *)((char *)stats + numbers[i].offset) =
				MIN(number, INT64_MAX / MEMCACHED_MAX_NODES);
	}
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
		probe->stats = *stats;
		probe->stats_at = clock_now();
		memcached_stats_to_usage(stats, &node->usage);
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
		parse_stat(&probe->arriving, reply);
	else if (strstr(reply->line, "unauthenticated") != NULL)
		kv_conn_fail(probe->conn, KV_REFUSED, "it wants a password; start it without one");
	else
		kv_conn_fail(probe->conn, KV_DOWN,
			     errmsg_set(&errmsg, "it is not memcached, as it says \"%.80s\"",
					ESCAPED(reply->line)));
	return false;
}

static void
on_settings_line(struct kv_request *request, const void *reply)
{
	take_line(CONTAINER_OF(request, struct memcached_probe, settings_request), reply);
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
	probe->bytes_sent = probe->node->bytes_sent;
	send_line(probe, &probe->stats_request, "stats\r\n", on_stats_line);
}

int64_t
memcached_probe_interval(const struct memcached *memcached)
{
	return MAX(MIN_PROBE_INTERVAL, memcached->node_count * PROBE_SPACING);
}

static bool
is_due(const struct memcached_probe *probe, int64_t now)
{
	int64_t interval = memcached_probe_interval(probe->memcached);
	const struct memcached_node *node = probe->node;

	if (!memcached_node_is_in_use(probe->memcached, node))
		interval /= RETRY_FACTOR;
	else if (memcached_node_usage_is_stale(node))
		interval = 0;
	else if (memcached_node_is_busy(node))
		interval /= BUSY_FACTOR;
	return probe->probed_at == 0 || now - probe->probed_at >= interval;
}

/* The log would drown in the start of a large fleet, so a node that just works is not mentioned. */
static void
log_state_change(struct memcached_probe *probe, const struct memcached_node_info *info)
{
	enum kv_state state = info->health.state;

	if (state != probe->logged_state && state != KV_UP)
		log_warning("memcached at %s is out of use: %s", info->name,
			    info->health.errmsg.text);
	else if (state != probe->logged_state && probe->logged_state != KV_CONNECTING)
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
