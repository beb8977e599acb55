/*
 * Probes one memcached node with `stats` over a connection of its own. The probe sets the node up
 * or down, and records how full and how busy it is. Only the monitor's thread may call it.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_PROBE_H
#define PROXY_MEMCACHED_MEMCACHED_PROBE_H

#include "proxy/kv/kv_conn.h"
#include "proxy/memcached/memcached_node.h"
#include "proxy/memcached/memcached_reply.h"

/* The numbers of `stats` and of `stats settings` that matter here. One that is absent is 0. */
struct memcached_stats {
	uint64_t bytes, limit_maxbytes, max_connections, curr_connections, evictions;
	uint64_t extstore_limit_maxbytes, extstore_bytes_used, extstore_objects_evicted;
	uint64_t badcrc_from_extstore, get_oom_extstore;
	uint64_t extstore_pages_free, extstore_pages_used;
	uint64_t item_size_max, ext_item_age, ext_item_size;
	bool has_meta_commands, dump_enabled;

	/*
	 * These are bytes of memory, from `stats slabs`. Items below ext_item_size stay in memory,
	 * and larger ones move to the disks.
	 */
	uint64_t small_items, large_items;
};

struct memcached_probe {
	struct memcached_stats stats; /* the last complete ones; others may read them */
	int64_t stats_at;             /* when `stats` arrived, or 0 */
	int64_t read_error_at;     /* when the node was last seen to fail to read its disks, or 0 */
	int64_t short_of_pages_at; /* when its free pages ran out; 0 while it has some */

	struct memcached *memcached;
	struct memcached_node *node;
	struct kv_conn *conn;
	struct kv_request settings_request, slabs_request, stats_request;
	bool in_flight;
	struct memcached_stats arriving;
	uint64_t chunk_size; /* of the slab class whose lines are arriving */
	uint64_t bytes_sent; /* node->bytes_sent when `stats` was sent */
	int64_t probed_at;
	double jitter; /* shortens the next interval, so that hosts and nodes get out of step */
	enum kv_state logged_state;
};

struct memcached_probe *memcached_probe_new(struct memcached *memcached,
					    struct memcached_node *node);
void memcached_probe_free(struct memcached_probe *probe);

/* Sends a probe if one is due. Returns whether the node needs another tick very soon. */
bool memcached_probe_tick(struct memcached_probe *probe, int64_t now);

/* Returns how often the node is probed while it is in use. */
int64_t memcached_probe_interval(const struct memcached_probe *probe);

/* Returns whether the node has lately failed to read values from its disks. */
bool memcached_probe_has_read_errors(const struct memcached_probe *probe);

/*
 * Returns whether the node has had no free pages for so long that compaction should have made some.
 * Call it whenever `stats` has changed.
 */
bool memcached_probe_is_out_of_pages(struct memcached_probe *probe, int64_t now);

/* Reads a line of `stats` or of `stats settings`. */
void memcached_stats_parse_line(struct memcached_stats *stats, const struct memcached_reply *reply);

/* Adds a line such as "STAT 12:used_chunks 3" to `arriving`. It follows that class's chunk_size. */
void memcached_probe_parse_slab_line(struct memcached_probe *probe,
				     const struct memcached_reply *reply);

/* Returns whether the node moves values to its disks at once, and not only when memory is short. */
bool memcached_stats_flushes_early(const struct memcached_stats *stats);

/* Derives how full and how busy a node is. */
void memcached_stats_to_usage(const struct memcached_stats *stats, struct memcached_usage *usage);

#endif
